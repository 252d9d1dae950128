//! HTML pages that need nothing else. They share one head, whose policy lets a page load and run nothing.

use minijinja::{Environment, Value, context};

/// `template` goes on from the shared head. All that it is given is escaped.
pub fn render(title: &str, template: &str, values: Value) -> Result<String, minijinja::Error> {
    let whole = [include_str!("head.html"), template].concat();
    // The name's extension is what turns escaping on.
    Environment::new().render_named_str("page.html", &whole, context! { title, ..values })
}
