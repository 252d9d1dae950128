//! Larger versions of the kernels.

/// `text` with `resize` applied to each upper bound and each dimension of a memref.
pub fn resized(text: &str, resize: impl Fn(u64) -> u64) -> String {
    let bounds = regex_lite::Regex::new(r" to (\d+) \{").unwrap();
    let dimensions = regex_lite::Regex::new(r"(\d+)x").unwrap();
    let new = |found: &regex_lite::Captures| resize(found[1].parse().unwrap());
    let text =
        bounds.replace_all(text, |found: &regex_lite::Captures| format!(" to {} {{", new(found)));
    dimensions
        .replace_all(&text, |found: &regex_lite::Captures| format!("{}x", new(found)))
        .into_owned()
}
