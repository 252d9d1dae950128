//! The input without its pragmas, for reports to compare with.

use nestfuse_program::{Function, Kind, walk_mut};

/// A function with none of the pipelining, unrolling and partitioning that its author asked for.
pub fn without_pragmas(function: &mut Function) {
    function.run_in_sequence();
    function.values.builds.clear();
    function.values.units.clear();
    walk_mut(&mut function.blocks[0].nodes, &mut |node| {
        if let Kind::For(affine) = &mut node.kind {
            (affine.directives.pipeline, affine.directives.unroll) = (None, None);
            (affine.directives.no_pipeline, affine.directives.flatten) = (false, None);
        }
    });
}
