//! The pass on MLIR's IR: each function is read, optimised, written back and remarked on.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{PoisonError, atomic::Ordering::Relaxed},
};

use nestfuse_explore::Account;
use nestfuse_files::replace_file;
use nestfuse_mlir::{Job, Place, Root, Scope, Severity, lowering_hint};
use nestfuse_program::{Calls, Function, Origin, relied_marks};
use nestfuse_schedule::{
    account::{Pair, Spelling, Wording},
    remark::{Remark, RemarkKind},
};
use nestfuse_transform::Design;

use crate::{Optimised, Options, Pass, verification::verify};

/// What became of one function.
#[derive(Clone, Copy, PartialEq)]
enum Outcome {
    Kept,
    Rewritten,
    /// An error has been reported.
    Failed,
}

/// The pass at work on one scope.
struct Run<'a, 'c> {
    pass: &'a Pass,
    scope: &'a Scope<'c>,
    calls: Calls,
    advises: bool,
}

impl Job for Pass {
    fn run(&self, root: Root) -> bool {
        let before = self.options.verify.then(|| root.read());
        let advises = root.wants_remarks();
        root.all_scopes(self.raises(), &mut |scope| {
            Run { pass: self, scope, calls: scope.calls(self.options.assumption()), advises }.all()
        }) && before.is_none_or(|before| verify(&before, root))
            && self.save(root.place())
    }
}

impl Run<'_, '_> {
    fn all(&self) -> bool {
        let functions = &self.scope.functions;
        if let Some((origin, hint)) = lowering_hint(functions) {
            self.scope.place(origin).warn(&hint);
        }
        let outcomes: Vec<Outcome> =
            (0..functions.len()).map(|position| self.guarded(position)).collect();
        let rewritten: Vec<usize> = (0..functions.len())
            .filter(|&position| outcomes[position] == Outcome::Rewritten)
            .collect();
        for (function, marks) in
            functions.iter().zip(relied_marks(functions, &rewritten, &self.calls))
        {
            for (argument, separation) in marks {
                self.scope.mark_argument(function, argument, separation);
            }
        }
        !outcomes.contains(&Outcome::Failed)
    }

    /// [`Self::function`], with an internal error reported and the function left as it was.
    fn guarded(&self, position: usize) -> Outcome {
        let cause = match catch_unwind(AssertUnwindSafe(|| self.function(position))) {
            Ok(Ok(outcome)) => return outcome,
            Ok(Err(cause)) => cause,
            Err(_) => "it panicked".to_owned(),
        };
        self.pass.faults.fetch_add(1, Relaxed);
        let Function { name, origin, .. } = &self.scope.functions[position];
        let message = format!("internal error in nest-fuse, so @{name} is left as it was: {cause}");
        // Under `verify`, a user wants to know of any fault.
        if self.pass.options.verify {
            self.scope.place(*origin).fail(&message);
            return Outcome::Failed;
        }
        self.scope.place(*origin).warn(&message);
        Outcome::Kept
    }

    fn function(&self, position: usize) -> Result<Outcome, String> {
        let Self { pass, scope, .. } = *self;
        let before = &scope.functions[position];
        let wording = Wording::new(before, self);
        let Optimised { function: after, design, account } =
            match pass.optimise(before, &self.calls, self.advises) {
                Ok(optimised) => optimised,
                Err(refusal) if pass.schedules.is_none() => {
                    let message = refusal.describe_for_streams(&wording);
                    let message = message.ok_or_else(|| refusal.cause.describe(&wording))?;
                    scope.place(refusal.origin).fail(&message);
                    return Ok(Outcome::Failed);
                }
                Err(refusal) => {
                    scope.place(refusal.origin).fail(&refusal.describe(&wording));
                    return Ok(Outcome::Failed);
                }
            };
        let caps = pass.options.rewrites.caps;
        for unmet in pass.model().iter().flat_map(|model| model.unmet_limits(&after, caps)) {
            scope.place(unmet.origin).warn(&unmet.message);
        }
        let is_changed = after.blocks != before.blocks
            || after.values.protocols != before.values.protocols
            || after.values.units != before.values.units
            || after.values.builds != before.values.builds;
        if is_changed {
            scope.write(position, &after).map_err(|error| error.to_string())?;
        }
        self.record(before, is_changed);
        for Remark { kind, origin, message } in remarks(&account, &wording) {
            scope.place(origin).remark(severity(kind), kind.into(), &before.name, &message);
        }
        pass.statistics.iter().for_each(|statistics| statistics.add(&design, &account));
        Ok(match pass.keep_design(&before.name, &design, scope.place(before.origin)) {
            false => Outcome::Failed,
            true if is_changed => Outcome::Rewritten,
            true => Outcome::Kept,
        })
    }

    /// Records the options on a function. One that did not change needs that only if they are not the defaults.
    fn record(&self, function: &Function, is_changed: bool) {
        let options = &self.pass.options;
        let record = options.record();
        let differs = |(name, value): &(&&str, &String)| {
            options.is_given(name) && record.get(*name) != Some(value)
        };
        if let Some((name, value)) = function.record.iter().find(differs) {
            self.scope.place(function.origin).warn(&format!(
                "@{} was optimised with `{name}={value}`, and stays as it is; start from its source, or remove \
                 its `nestfuse.target`",
                function.name
            ));
        }
        let mut has_loop = false;
        function.walk(&mut |node| has_loop |= node.as_loop().is_some());
        let is_considered = || has_loop && self.pass.exemption(function).is_none();
        if is_changed || record != Options::default().record() && is_considered() {
            self.scope.record(function, &record);
        }
    }
}

impl Spelling for Run<'_, '_> {
    fn position(&self, origin: Origin) -> String {
        self.scope.place(origin).position()
    }
}

impl Pass {
    /// A version 1 schedule numbers the nests of the input as it is written.
    pub fn raises(&self) -> bool {
        self.schedules.as_ref().is_none_or(|schedules| schedules.version > 1)
    }

    /// `false` if the function's design would be saved over that of another of the same name.
    fn keep_design(&self, function: &str, design: &Design, place: Place) -> bool {
        let is_kept =
            self.decided.lock().unwrap_or_else(PoisonError::into_inner).record(function, design);
        let Some(path) = self.options.save_schedule.as_ref().filter(|_| !is_kept) else {
            return true;
        };
        place.fail(&format!(
            "{} already has the schedule of another @{function}; rename one of them, or save each to a file of its own",
            path.display()
        ));
        false
    }

    /// Writes the designs so far. The lock is held meanwhile, so the last thread to end writes them all.
    fn save(&self, place: Place) -> bool {
        let Some(path) = &self.options.save_schedule else { return true };
        let decided = self.decided.lock().unwrap_or_else(PoisonError::into_inner);
        let written = replace_file(path, decided.text().as_bytes());
        written
            .inspect_err(|cause| place.fail(&format!("cannot write {}: {cause}", path.display())))
            .is_ok()
    }
}

fn severity(kind: RemarkKind) -> Severity {
    use RemarkKind::*;
    match kind {
        Fused | Distributed | Rewritten | Unrolled | Tiled | Skewed | Streamed | Shrunk
        | Versioned => Severity::Passed,
        Modelled => Severity::Analysis,
        NotModelled | NotFused | NotSkewed | NotStreamed | GaveUp | Limit | Overlap | Unspent => {
            Severity::Missed
        }
    }
}

fn remarks(account: &Account, wording: &Wording) -> Vec<Remark> {
    let apart = |Pair { nests: [first, second], reason }: &Pair| {
        let message = format!(
            "apart from the nest at {}: {}; to change that: {}",
            wording.spelling.position(first.origin),
            wording.reason(reason),
            wording.advice(reason)
        );
        RemarkKind::NotFused.at(second.origin, message)
    };
    let mut remarks: Vec<Remark> =
        account.remarks.iter().cloned().chain(account.apart().into_iter().map(apart)).collect();
    remarks.sort_by_key(|remark| remark.origin);
    remarks
}
