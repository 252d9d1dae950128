//! Input past each limit is split or left alone, with a remark that names the option.

use nestfuse_mlir::Source;
use nestfuse_program::Calls;
use nestfuse_schedule::account::Reason;
use nestfuse_verify::Verdict;

use crate::{check, fixture, pass};

#[path = "../../../plugin/tests/support/oversize.rs"]
mod oversize;

/// The remarks, and the limits that kept nests apart.
fn said(source: &Source, options: &str) -> String {
    let function = source.load(None).unwrap().functions.remove(0);
    let account = pass(options).optimise(&function, &Calls::default(), false).unwrap().account;
    let limits = account.apart().into_iter().filter_map(|pair| {
        if let Reason::Limit(limit) = &pair.reason { Some(limit.clone()) } else { None }
    });
    limits.chain(account.remarks.iter().map(|remark| remark.message.clone())).collect()
}

#[test]
fn oversize_input_names_the_limit_and_keeps_its_results() {
    for (option, options, text) in oversize::inputs() {
        let source = Source::text(option, &text);
        assert!(said(&source, options).contains(&format!("`{option}")), "{option}");
        assert_eq!(check(&source, &pass(options)).verdict, Verdict::Proved, "{option}");
    }
}

#[test]
fn a_limit_can_be_lowered() {
    for (option, kernel) in [
        ("max-depth=2", "mm2"),
        ("max-statements=2", "atax"),
        ("max-nests=2", "harris"),
        ("max-body=9", "harris"),
        ("max-operations=10", "blur"),
    ] {
        // A raster needs no model of a nest, so only the limit on nests holds it back.
        let options = format!("{option} windows={}", option.starts_with("max-nests"));
        assert!(
            said(&fixture(&format!("kernels/{kernel}.mlir")), &options).contains(option),
            "{option}"
        );
    }
}

#[test]
fn huge_bounds_are_no_limit() {
    let huge =
        String::from_utf8(fixture("kernels/mvt.mlir").bytes).unwrap().replace("40", "400000000");
    assert!(said(&Source::text("huge", &huge), "").contains("estimated cycles"));
}
