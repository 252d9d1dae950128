//! `report --format html`, as a real browser sees it.

use std::{fs, path::Path, process::Command};

use crate::{Expect, fixture, nestfuse};

/// Chromium's standard output for the page, once it has loaded.
fn browse(page: &Path, action: &str) -> String {
    let mut chromium = Command::new("chromium");
    chromium.args("--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync".split(' '));
    chromium.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
    chromium
        .arg(format!("--user-data-dir={}", page.with_file_name("profile").display()))
        .arg(action)
        .arg(page)
        .succeeds()
}

#[test]
fn the_page_has_its_figures_and_names_stay_text() {
    let directory = tempfile::tempdir().unwrap();
    let [kernel, page] =
        ["<img src=x>&amp;.mlir", "page.html"].map(|name| directory.path().join(name));
    let blur = fs::read_to_string(fixture("kernels/blur.mlir")).unwrap();
    fs::write(
        &kernel,
        format!(
            "// </pre><script>document.title = 'ran'</script>\n{}",
            blur.replace("@blur", "@\"<b>blur\"")
        ),
    )
    .unwrap();
    nestfuse(
        "report --format html -o",
        [&page, &kernel, &fixture("kernels/gemver.mlir"), &fixture("missing.mlir")],
    )
    .exits(2);
    let dom = browse(&page, "--dump-dom");
    assert!(
        ["<img", "<script", "<b>", "http"]
            .iter()
            .all(|it| !dom.replace("http-equiv", "").contains(it)),
        "{dom}"
    );
    for part in [
        "&lt;img src=x&gt;&amp;amp;.mlir @&lt;b&gt;blur",
        "<title>nestfuse report</title>",
        "cannot read",
        "nestfuse's estimate",
        "iter_args",
    ] {
        assert!(dom.contains(part), "{part}");
    }
    assert!(
        dom.matches("<svg class=\"graph\"").count() == 2
            && dom.matches("<svg class=\"space\"").count() >= 4
            && dom.matches("<pre>").count() == 4
    );
}
