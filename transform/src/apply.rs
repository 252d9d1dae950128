//! The one way that code changes.

use nestfuse_program::Function;

use crate::{
    Advanced, Cause, Design, Fronts, Refusal, Rewriter, SiteKind, Subject, clamp::clamp_symbols,
    fence::unfence, fuse::fuse, partition, pipelining, rasterise, rewrite::share_buffers, storage,
    tile, unrolling,
};

/// What follows scheduling. Each stage finds its sites in the code that the one before it made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Storage,
    Unrolling,
    Tiling,
    Partitioning,
    /// Before flattening, since a flattened array has a view, and so is no longer a temporary.
    Sharing,
    Flattening,
    Pipelining,
    Ports,
    Narrowing,
    Units,
}

/// The subject's function as `design` has it. The same two always give the same code.
pub fn apply(subject: &Subject, design: &Design) -> Result<Function, Refusal> {
    if let Some(dataflow) = &design.dataflow {
        return crate::tasks::apply(subject, dataflow);
    }
    let mut function = if design.overlap_test {
        let untestable = || Cause::Untestable.at(subject.function().origin);
        let (test, separate) = subject.behind_test().ok_or_else(untestable)?;
        test.choose(&rewritten(separate, design)?, subject.function()).ok_or_else(untestable)?
    } else {
        rewritten(subject, design)?
    };
    if function.blocks == subject.function().blocks {
        function.blocks.clone_from(&subject.written.blocks);
        function.restore_tasks(&subject.written);
    }
    if !design.relay.is_empty() {
        function = crate::Relayable::of(&function)?.cut(&design.relay)?;
    }
    unfence(&mut function, subject.fences());
    Ok(function)
}

fn rewritten(subject: &Subject, design: &Design) -> Result<Function, Refusal> {
    if !design.staging.is_empty() {
        return crate::staging::apply(subject, design);
    }
    let mut function = if design.wavefronts.is_empty() {
        staged(subject, design)?
    } else {
        let Advanced { function, reserved } = Fronts::of(subject).advanced(&design.wavefronts)?;
        let mut function = staged(&subject.continuing(function), design)?;
        reserved.release(&mut function);
        function
    };
    Stage::Narrowing.apply(&mut function, subject, design)?;
    clamp_symbols(&mut function, subject.function());
    Ok(function)
}

fn staged(subject: &Subject, design: &Design) -> Result<Function, Refusal> {
    use Stage::{Flattening, Partitioning, Pipelining, Ports, Sharing, Storage, Tiling, Unrolling};
    let mut function = match design.rasters.is_empty() {
        true => fuse(subject, design)?,
        false => rasterise(subject, design)?.with_ports(subject, design)?,
    };
    for stage in [Storage, Unrolling, Tiling, Partitioning, Sharing, Flattening, Pipelining, Ports]
    {
        stage.apply(&mut function, subject, design)?;
    }
    Stage::Units.apply(&mut function, subject, design)?;
    Ok(function)
}

impl Stage {
    /// `function` is the subject's, after the earlier stages of `design`.
    pub fn apply(
        self,
        function: &mut Function,
        subject: &Subject,
        design: &Design,
    ) -> Result<(), Refusal> {
        match self {
            Self::Unrolling if design.unrolling.is_empty() => Ok(()),
            Self::Tiling if design.tiling.is_empty() => Ok(()),
            Self::Sharing if !design.share_buffers => Ok(()),
            Self::Flattening if design.flatten.is_empty() => Ok(()),
            Self::Pipelining if design.pipelines.is_empty() => Ok(()),
            Self::Ports if !design.streams => Ok(()),
            Self::Ports if !design.rasters.is_empty() => subject.check_streams_are_used(function),
            Self::Ports => subject.assign_protocols(function, &[]),
            Self::Storage => storage::apply(function, subject, design),
            Self::Unrolling => unrolling::apply(function, subject, design),
            Self::Tiling => tile::apply(function, subject, design),
            Self::Partitioning => partition::apply(function, subject, design),
            Self::Sharing => share_buffers(function),
            Self::Flattening => {
                let mut rewriter = Rewriter::new(function, subject, design);
                rewriter.rewrite_sites(
                    function,
                    SiteKind::Flattening,
                    &design.flatten,
                    |rewriter, site, is_wanted| {
                        is_wanted.then(|| rewriter.flattened(&site.node)).transpose()
                    },
                )
            }
            Self::Pipelining => pipelining::apply(function, subject, design),
            Self::Units => crate::units::apply(function, design),
            Self::Narrowing => design.narrowing.apply(function),
        }
    }
}
