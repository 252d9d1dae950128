//! The `nest-fuse` pass: read each function, optimise its tree, write it back, and remark.

use std::{
    fs,
    panic::{AssertUnwindSafe, catch_unwind},
};

use melior::ir::{OperationRef, Value, operation::OperationLike};
use nestfuse_hardware::Calibration;
use nestfuse_policy::{Networks, Weights};
use nestfuse_program::{Calls, Function};
use nestfuse_schedule::{
    graph::{Least, OrderGuide, Written},
    region::{Report, Scheduler, Strategy, optimise},
    remark::{Remark, RemarkKind},
    search::{Greedy, MoveGuide, OuterShifting, Random},
};

use crate::{
    OptionError, Options, Search,
    raw::ir::{self, Severity},
    read::{Origins, blocks_of, name_of, operations_of, read_function},
    write::write_function,
};

/// The pass with its options, and the files that they name.
pub struct Pass {
    pub options: Options,
    pub networks: Networks,
    pub calibration: Option<Calibration>,
}

impl Pass {
    pub fn new(options: Options) -> Result<Self, OptionError> {
        let mut networks = Networks::embedded();
        if let Some(path) = &options.weights {
            let bytes =
                fs::read(path).map_err(|cause| OptionError::file("weights", path, cause))?;
            networks = networks.with(
                Weights::decode(&bytes)
                    .map_err(|cause| OptionError::file("weights", path, cause))?,
            );
        }
        let mut calibration = None;
        if let Some(path) = &options.calibration {
            let refuse =
                |cause: &dyn ToString| OptionError::file("calibration", path, cause.to_string());
            let text = fs::read_to_string(path).map_err(|cause| refuse(&cause))?;
            let read =
                calibration.insert(Calibration::parse(&text).map_err(|cause| refuse(&cause))?);
            if read.target != options.setting.target {
                return Err(refuse(&format!(
                    "it is for `{}`, but the target is `{}`",
                    read.target, options.setting.target
                )));
            }
        }
        Ok(Self { options, networks, calibration })
    }

    /// Optimises one function's tree as the options say.
    pub fn optimise(&self, function: &mut Function, calls: &Calls) -> Report {
        let Options { setting, device, search, budget, seed, registers, .. } = &self.options;
        let (random, budget) =
            (Random { seed: *seed }, budget.map_or(search.default_budget(), |it| it.get()));
        let (order, guide): (&dyn OrderGuide, Option<&dyn MoveGuide>) = match search {
            Search::Policy => (&self.networks.order, Some(&self.networks.moves)),
            Search::Greedy => (&Greedy, Some(&Greedy)),
            Search::Random => (&random, Some(&random)),
            Search::Exact => (&Least, Some(&Greedy)),
            Search::Ols => (&Written, Some(&OuterShifting)),
            Search::Pluto => (&Written, None),
            Search::None => return Report::default(),
        };
        let exact = *search == Search::Exact;
        let scheduler =
            guide.map_or(Scheduler::Pluto, |guide| Scheduler::Search { guide, budget, exact });
        let cost = nestfuse_hardware::cost(*setting, device, self.calibration.clone());
        optimise(
            function,
            calls,
            Strategy { order, scheduler, cost: &*cost, registers: *registers },
            &mut drop,
        )
    }

    pub(crate) fn run(&self, root: OperationRef) {
        let root = ir::pin_operation(root);
        if name_of(root) == "func.func" {
            // Other threads are rewriting its siblings, so none of them may be read.
            return self.functions(vec![root], |_| Calls::unseen(self.options.alias_arguments));
        }
        let children = blocks_of(root).into_iter().flatten().flat_map(operations_of);
        let (functions, others): (Vec<_>, Vec<_>) =
            children.partition(|&child| name_of(child) == "func.func");
        self.functions(functions, |trees| Calls::summarise(trees, self.options.alias_arguments));
        others.into_iter().for_each(|child| self.run(child));
    }

    fn functions<'c>(
        &self,
        operations: Vec<OperationRef<'c, 'c>>,
        summarise: impl Fn(&[Function]) -> Calls,
    ) {
        let mut origins = Origins::new();
        let (trees, sources): (Vec<_>, Vec<_>) =
            operations.into_iter().filter_map(|it| read_function(it, &mut origins)).unzip();
        let calls = summarise(&trees);
        for (tree, sources) in trees.iter().zip(sources) {
            let location = origins[tree.origin.0 as usize].location();
            let outcome =
                catch_unwind(AssertUnwindSafe(|| self.function(tree, &calls, &sources, &origins)));
            if let Err(cause) = outcome.unwrap_or_else(|_| Err("it panicked".to_owned())) {
                let message = format!(
                    "internal error in nest-fuse, so @{} is left as it was: {cause}",
                    tree.name
                );
                ir::remark(location, Severity::Warning, "", "", &message);
            }
        }
    }

    fn function<'c>(
        &self,
        before: &Function,
        calls: &Calls,
        sources: &[Value<'c, 'c>],
        origins: &Origins<'c>,
    ) -> Result<(), String> {
        let mut after = before.clone();
        let mut report = self.optimise(&mut after, calls);
        report.remarks.sort_by_key(|remark| remark.origin);
        // Locations outlive the operations that writing destroys.
        let locations: Vec<_> =
            report.remarks.iter().map(|it| origins[it.origin.0 as usize].location()).collect();
        if report.changed {
            write_function(before, &after, sources, origins).map_err(|error| error.to_string())?;
        }
        for (Remark { kind, message, .. }, location) in report.remarks.iter().zip(locations) {
            let severity = match kind {
                RemarkKind::Fused => Severity::Passed,
                RemarkKind::Modelled => Severity::Analysis,
                RemarkKind::NotModelled | RemarkKind::NotFused | RemarkKind::GaveUp => {
                    Severity::Missed
                }
            };
            ir::remark(location, severity, kind.into(), &before.name, message);
        }
        Ok(())
    }
}
