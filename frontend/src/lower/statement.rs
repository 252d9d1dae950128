//! Statements. MLIR's regions have no jumps, so `break`, `continue` and `return` set flags.
//!
//! Each construct that a jump can leave has a flag, and a jump sets those of all that it leaves. What follows a
//! statement that may jump runs only if the innermost flag is clear. Most flags fold away.

use super::{
    Binding, Datum, Lowering,
    storage::{Lifetime, StorageId},
};
use crate::{
    diagnostic::Result,
    ir::{Arithmetic, Attributes, Block, Kind, RegisterId, Sign, Type, Value, While},
    marks,
    syntax::{Case, ExpressionId, ExpressionKind, Loop, StatementId, StatementKind, VariableId},
};

#[derive(Clone, Copy, PartialEq)]
pub enum Construct {
    Function,
    Loop,
    Iteration,
    Switch,
}

pub struct Exit {
    construct: Construct,
    flag: RegisterId,
}

/// The outermost of the frame's exits that a statement may jump to, or [`STAYS`].
type Reach = usize;
const STAYS: Reach = usize::MAX;

impl Lowering<'_> {
    /// Runs `fill` in a construct that jumps may leave. It gives the jumps that go further.
    pub(super) fn within(
        &mut self,
        construct: Construct,
        fill: impl FnOnce(&mut Self) -> Result<Reach>,
    ) -> Result<Reach> {
        let (flag, clear) = (self.scratch(Type::BOOLEAN), self.builder.boolean(false));
        self.set(flag, clear);
        self.frame.exits.push(Exit { construct, flag });
        let reach = fill(self)?;
        self.frame.exits.pop();
        Ok(if reach < self.frame.exits.len() { reach } else { STAYS })
    }

    fn jump(&mut self, leaves: &[Construct]) -> Result<Reach> {
        let Some(reach) =
            self.frame.exits.iter().rposition(|exit| leaves.contains(&exit.construct))
        else {
            return self.unsupported("a jump out of an expression");
        };
        let raised = self.builder.boolean(true);
        for at in reach..self.frame.exits.len() {
            self.set(self.frame.exits[at].flag, raised);
        }
        Ok(reach)
    }

    fn has_not_jumped(&mut self) -> Value {
        let flag = self.get(self.frame.exits.last().expect("the function is one").flag);
        self.builder.not(flag)
    }

    fn always_jumps(&self, statement: StatementId) -> bool {
        match &self.unit[statement].kind {
            StatementKind::Break | StatementKind::Continue | StatementKind::Return(_) => true,
            StatementKind::Block(all) => all.iter().any(|&part| self.always_jumps(part)),
            StatementKind::If { then, otherwise, .. } => {
                self.always_jumps(*then) && self.always_jumps(*otherwise)
            }
            _ => false,
        }
    }

    fn scoped<T>(&mut self, fill: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let (bindings, lengths) = (self.frame.bindings.len(), self.frame.lengths.len());
        let outcome = fill(self)?;
        self.frame.bindings.truncate(bindings);
        self.frame.lengths.truncate(lengths);
        Ok(outcome)
    }

    fn sequence(&mut self, all: &[StatementId]) -> Result<Reach> {
        let unit = self.unit;
        for (at, &statement) in all.iter().enumerate() {
            let rest = &all[at + 1..];
            // After `if (c) continue;` the rest is simply the other arm.
            if let StatementKind::If { condition, then, otherwise } = unit[statement].kind
                && self.always_jumps(then) != self.always_jumps(otherwise)
            {
                let arms = [then, otherwise].map(|arm| [&[arm], rest].concat());
                return self.at_statement(statement, |inner| inner.choose(condition, &arms));
            }
            let reach = self.statement(statement)?;
            if reach == STAYS {
                continue;
            }
            if rest.is_empty() || self.always_jumps(statement) {
                return Ok(reach);
            }
            let goes_on = self.has_not_jumped();
            return Ok(reach.min(self.run_either(goes_on, &[rest.to_vec(), Vec::new()])?));
        }
        Ok(STAYS)
    }

    fn choose(&mut self, condition: ExpressionId, arms: &[Vec<StatementId>; 2]) -> Result<Reach> {
        let condition = self.truth(condition)?;
        self.run_either(condition, arms)
    }

    fn run_either(&mut self, condition: Value, arms: &[Vec<StatementId>; 2]) -> Result<Reach> {
        let mut reach = STAYS;
        self.branch(condition, |inner, is_true| {
            reach = reach.min(inner.scoped(|inner| inner.sequence(&arms[usize::from(!is_true)]))?);
            Ok(())
        })?;
        Ok(reach)
    }

    fn at_statement<T>(
        &mut self,
        statement: StatementId,
        fill: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.at(self.unit[statement].position, |inner| inner.as_full_expression(fill))
    }

    /// Its temporaries belong to the block that is open now.
    fn as_full_expression<T>(&mut self, fill: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = std::mem::replace(&mut self.frame.statement_depth, self.builder.depth());
        let outcome = fill(self)?;
        self.frame.statement_depth = outer;
        Ok(outcome)
    }

    pub(super) fn statement(&mut self, statement: StatementId) -> Result<Reach> {
        let Some(task) = self.task_of(statement) else {
            return self.at_statement(statement, |inner| inner.run(statement));
        };
        let outer = self.task.replace(task);
        let reach = self.at_statement(statement, |inner| inner.run(statement));
        self.task = outer;
        reach
    }

    /// Under `dataflow`, each call and each loop is a task.
    fn task_of(&mut self, statement: StatementId) -> Option<String> {
        let unit = self.unit;
        let name = match &unit[statement].kind {
            _ if self.frame.dataflow != Some(self.loops.len()) => return None,
            StatementKind::Loop(repeated) => repeated.label.as_deref().unwrap_or("loop"),
            &StatementKind::Expression(call)
            | &StatementKind::Declare { value: Some(call), .. } => match unit[call].kind {
                ExpressionKind::Call { function, .. } if self.is_users(unit[function].position) => {
                    &unit[function].name
                }
                _ => return None,
            },
            _ => return None,
        };
        self.task_count += 1;
        let region =
            self.frame.region.as_ref().filter(|_| self.loops.len() == self.frame.outer_loops);
        let outer = region.map(|region| format!("{region}/")).unwrap_or_default();
        Some(format!("{outer}{name}.{}", self.task_count))
    }

    fn run(&mut self, statement: StatementId) -> Result<Reach> {
        use StatementKind::*;
        let unit = self.unit;
        match &unit[statement].kind {
            Block(all) => return self.scoped(|inner| inner.sequence(all)),
            Declarations(all) => return self.sequence(all),
            &If { condition, then, otherwise } => {
                return self.choose(condition, &[vec![then], vec![otherwise]]);
            }
            Loop(repeated) => return self.within(Construct::Loop, |inner| inner.repeat(repeated)),
            Switch { value, cases, body } => {
                let value = self.number(*value)?;
                return self.within(Construct::Switch, |inner| inner.switch(value, cases, body));
            }
            Break => return self.jump(&[Construct::Loop, Construct::Switch]),
            Continue => return self.jump(&[Construct::Iteration]),
            &Return(value) => {
                value.map(|value| self.give_result(value)).transpose()?;
                return self.jump(&[Construct::Function]);
            }
            &Declare { variable, value } => self.declare(variable, value)?,
            &Measure(of_type) => self.measure(of_type)?,
            &Initialise { target, value } => {
                let object = self.place(target)?;
                self.dispatch(&object, &mut |inner, object| inner.initialise(object, value))?;
            }
            &Expression(expression) => drop(self.evaluate(expression)?),
            Pragma(words) => self.pragma(words),
            Unsupported(what) => return self.unsupported(what),
        }
        Ok(STAYS)
    }

    fn declare(&mut self, variable: VariableId, value: Option<ExpressionId>) -> Result<()> {
        let declared = &self.unit[variable];
        if declared.lasting.is_some() {
            return Ok(());
        }
        self.measure(declared.of_type)?;
        if let Some(value) = value.filter(|_| !self.is_aggregate(declared.of_type)) {
            let datum = self.evaluate(value)?;
            return self.bind(variable, datum);
        }
        let storage = self.allocate_variable(variable)?;
        self.frame.bindings.push((variable, Binding::Stored(storage)));
        let object = self.start_of(storage);
        value.map_or(Ok(()), |value| self.initialise(&object, value))
    }

    pub(super) fn allocate_variable(&mut self, variable: VariableId) -> Result<StorageId> {
        let declared = &self.unit[variable];
        let name = if self.is_users(declared.position) { declared.name.as_str() } else { "" };
        self.allocate(declared.of_type, name, Lifetime::Local(self.builder.depth()))
    }

    /// A variable that holds a number or a pointer.
    pub(super) fn bind(&mut self, variable: VariableId, datum: Datum) -> Result<()> {
        let declared = &self.unit[variable];
        let binding = if declared.is_changed && !declared.is_reference {
            let storage = self.allocate_variable(variable)?;
            let object = [self.start_of(storage)];
            self.store(&object, &datum, declared.of_type)?;
            Binding::Stored(storage)
        } else {
            if let (&Datum::Number(value), true) = (&datum, self.is_users(declared.position)) {
                self.builder.values.name(value, Some(declared.name.clone()));
            }
            Binding::Fixed(datum)
        };
        self.frame.bindings.push((variable, binding));
        Ok(())
    }

    /// GNU's `({ first; value; })`.
    pub(super) fn statements_then(
        &mut self,
        first: StatementId,
        value: Option<ExpressionId>,
    ) -> Result<Datum> {
        let StatementKind::Block(all) = &self.unit[first].kind else {
            unreachable!("it has braces")
        };
        self.scoped(|inner| {
            if inner.sequence(all)? != STAYS {
                return inner.unsupported("a jump out of an expression");
            }
            value.map_or(Ok(Datum::Nothing), |value| inner.evaluate(value))
        })
    }

    fn repeat(&mut self, repeated: &Loop) -> Result<Reach> {
        let task = self.task.take();
        let mut attributes = Attributes::default();
        for (mark, name) in [(marks::LABEL, &repeated.label), (marks::TASK, &task)] {
            attributes.0.extend(name.as_deref().map(|name| (mark, name.into())));
        }
        if task.is_none() {
            attributes.0.extend(self.call_number().map(|call| (marks::CALL, call.into())));
        }
        self.loops.push(attributes);
        let dataflow = self.frame.dataflow;
        let iteration = |inner: &mut Self| {
            inner.within(Construct::Iteration, |inner| inner.statement(repeated.body))
        };
        let (test, condition, body, reach) = if repeated.tests_first {
            let (test, condition) = self.nested(|inner| inner.goes_on(repeated.test))?;
            let (body, reach) = self.nested(|inner| {
                let reach = iteration(inner)?;
                inner.advance(repeated.step, reach)?;
                Ok(reach)
            })?;
            (test, condition, body, reach)
        } else {
            let (test, (reach, condition)) =
                self.nested(|inner| Ok((iteration(inner)?, inner.goes_on(repeated.test)?)))?;
            (test, condition, Block::default(), reach)
        };
        (self.task, self.frame.dataflow) = (task, dataflow);
        let attributes = self.loops.pop().expect("it was pushed");
        let (carried, results) = (Vec::new(), Vec::new());
        self.builder.push(Kind::While(While {
            carried,
            test,
            condition,
            body,
            results,
            attributes,
        }));
        Ok(reach)
    }

    /// After a `break`, the test is not evaluated.
    fn goes_on(&mut self, test: Option<ExpressionId>) -> Result<Value> {
        let (has_not_jumped, result) = (self.has_not_jumped(), self.scratch(Type::BOOLEAN));
        self.branch(has_not_jumped, |inner, has_not_jumped| {
            let truth = match test.filter(|_| has_not_jumped) {
                Some(test) => inner.as_full_expression(|inner| inner.truth(test))?,
                None => inner.builder.boolean(has_not_jumped),
            };
            inner.set(result, truth);
            Ok(())
        })?;
        Ok(self.get(result))
    }

    fn advance(&mut self, step: Option<ExpressionId>, reach: Reach) -> Result<()> {
        let goes_on =
            if reach == STAYS { self.builder.boolean(true) } else { self.has_not_jumped() };
        self.branch(goes_on, |inner, goes_on| match step.filter(|_| goes_on) {
            Some(step) => inner.as_full_expression(|inner| inner.evaluate(step)).map(drop),
            None => Ok(()),
        })
    }

    /// A chain of branches. Each has the statements from its label to the first jump, through other labels.
    fn switch(&mut self, value: Value, cases: &[Case], body: &[StatementId]) -> Result<Reach> {
        let default =
            cases.iter().find(|case| case.value.is_none()).map_or(body.len(), |case| case.start);
        let mut entries = Vec::new();
        for labels in cases.chunk_by(|first, second| first.start == second.start) {
            let mut matches = self.builder.boolean(false);
            for label in labels.iter().filter_map(|case| case.value) {
                let label = self.number(label)?;
                let label = self.builder.resize(label, Sign::Signed, self.builder.type_of(value));
                let is_equal = self.builder.equal(value, label);
                matches = self.builder.integer(Arithmetic::Or, matches, is_equal);
            }
            entries.extend((labels[0].start != default).then_some((matches, labels[0].start)));
        }
        self.enter(&entries, default, body)
    }

    fn enter(
        &mut self,
        entries: &[(Value, usize)],
        default: usize,
        body: &[StatementId],
    ) -> Result<Reach> {
        let Some((&(matches, start), others)) = entries.split_first() else {
            return self.scoped(|inner| inner.sequence(&body[default..]));
        };
        let mut reach = STAYS;
        self.branch(matches, |inner, matches| {
            reach = reach.min(if matches {
                inner.enter(&[], start, body)
            } else {
                inner.enter(others, default, body)
            }?);
            Ok(())
        })?;
        Ok(reach)
    }
}
