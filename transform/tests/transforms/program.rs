//! Applies a design to MLIR text. The result is written back, verified by MLIR and read again, and only then
//! compared with the input, so a tree that cannot be written fails too.

use std::{
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::Mutex,
};

use nestfuse_mlir::{Root, Scope, Source};
use nestfuse_program::{Assumption, Calls, Function, Interface, Origin};
use nestfuse_schedule::{
    account::{Spelling, Wording},
    limits::Limits,
};
use nestfuse_transform::{Cause, Design, Subject, apply};
use nestfuse_verify::{Finding, Settings, check};

/// Far more than any of these programs needs, unless a design stretches a loop.
const MAX_OPERATIONS: u64 = 20_000_000;

/// A module, whose last function takes the design.
#[derive(Default)]
pub struct Program {
    pub source: Source,
    /// Whether its arguments may overlap.
    pub may_overlap: bool,
    pub interface: Interface,
    pub limits: Limits,
}

pub enum Outcome {
    Applied { text: String, finding: Finding },
    Refused(Refused),
}

pub struct Refused {
    pub cause: Cause,
    /// Counted from 1.
    pub line: usize,
    pub message: String,
}

struct Positions<'a, 'c>(&'a Scope<'c>);

impl Spelling for Positions<'_, '_> {
    fn position(&self, origin: Origin) -> String {
        self.0.place(origin).position()
    }
}

impl Program {
    pub fn with_subject<T>(&self, work: impl FnOnce(&Subject) -> T) -> T {
        let module = self.source.load(None).unwrap();
        let calls = Calls::summarise(&module.functions, &module.linkage, self.assumption());
        work(&self.subject(&module.functions, &calls))
    }

    pub fn apply(&self, design: &Design) -> Outcome {
        // A panic must not unwind through MLIR, so it is resumed out here.
        let ending = Mutex::new(Ok(None));
        let job = |root: Root| {
            root.all_scopes(false, &mut |scope| {
                // A global is a scope too.
                if scope.functions.is_empty() {
                    return true;
                }
                let attempt = AssertUnwindSafe(|| self.rewrite(scope, design).err());
                *ending.lock().unwrap() = catch_unwind(attempt);
                true
            })
        };
        let ([before, after], text) = self.source.load_both(&job).unwrap();
        let refused = ending.into_inner().unwrap().unwrap_or_else(|panic| resume_unwind(panic));
        if let Some(refused) = refused {
            return Outcome::Refused(refused);
        }
        let settings = Settings {
            separate_arguments: !self.may_overlap,
            max_operations: MAX_OPERATIONS,
            ..Settings::default()
        };
        let finding = check(&before, &after, before.functions.last().unwrap(), &settings);
        Outcome::Applied { text, finding }
    }

    fn rewrite(&self, scope: &Scope, design: &Design) -> Result<(), Refused> {
        let calls = scope.calls(self.assumption());
        let subject = self.subject(&scope.functions, &calls);
        let positions = Positions(scope);
        let after = apply(&subject, design).map_err(|refusal| {
            let position = positions.position(refusal.origin);
            let line = position.rsplit(':').nth(1).and_then(|line| line.parse().ok());
            Refused {
                line: line.expect("a refusal has a place in the source"),
                message: refusal.cause.describe(&Wording::new(subject.function(), &positions)),
                cause: refusal.cause,
            }
        })?;
        crate::distances::check(&after);
        scope.write(scope.functions.len() - 1, &after).unwrap();
        Ok(())
    }

    fn subject<'a>(&self, functions: &[Function], calls: &'a Calls) -> Subject<'a> {
        Subject::new(functions.last().unwrap().clone(), calls, self.limits, self.interface)
    }

    fn assumption(&self) -> Assumption {
        if self.may_overlap { Assumption::Nothing } else { Assumption::Separate }
    }
}
