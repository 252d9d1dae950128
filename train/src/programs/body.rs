//! The indented lines of a generated function's body.

#[derive(Default)]
pub struct Body {
    pub lines: Vec<String>,
    depth: usize,
}

impl Body {
    pub fn line(&mut self, line: &str) {
        self.lines.push(format!("{}{line}", "  ".repeat(self.depth + 1)));
    }

    /// A name that no earlier line defines.
    pub fn next_name(&self) -> String {
        format!("%v{}", self.lines.len())
    }

    /// Adds an operation with a result, and gives the result's name.
    pub fn value(&mut self, operation: &str) -> String {
        let name = self.next_name();
        self.line(&format!("{name} = {operation}"));
        name
    }

    pub fn open(&mut self, head: &str) {
        self.line(&format!("{head} {{"));
        self.depth += 1;
    }

    pub fn close(&mut self) {
        self.depth -= 1;
        self.line("}");
    }
}
