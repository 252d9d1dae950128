//! Loops and branches.

use std::collections::BTreeSet;

use nestfuse_program::{
    Branch, Carried, Directives, Extreme, Kind, Loop, Node, Operation, Type, ValueId, walk,
};

use super::{
    body::{Held, Printer},
    captions::{caption, subject},
    term::{Integer, Term},
};
use crate::design::written_arrays;

const COUNTERS: [&str; 6] = ["i", "j", "k", "l", "m", "n"];

/// Whether it is a loop that the tool does not unroll wholly.
fn stays_a_loop(node: &Node) -> bool {
    let is_unrolled = |affine: &Loop| {
        let copies = affine.directives.unroll.zip(affine.constant_range());
        copies.is_some_and(|(factor, (_, trips))| u64::from(factor) >= trips)
    };
    node.is_loop() && !node.as_loop().is_some_and(is_unrolled)
}

/// Whether it is an innermost loop, once the tool has unrolled those that it is asked to.
fn is_pipelined(node: &Node) -> bool {
    let mut loops = 0;
    walk(std::slice::from_ref(node), &mut |inner| {
        loops += usize::from(stays_a_loop(inner) || inner.as_call().is_some());
    });
    stays_a_loop(node) && loops == 1
}

impl<'a> Printer<'a> {
    /// The lines that `inside` prints, one level in, and what it gives.
    fn block<T>(&mut self, inside: impl FnOnce(&mut Self) -> T) -> (Vec<String>, T) {
        let (lines, waiting) = (std::mem::take(&mut self.lines), std::mem::take(&mut self.waiting));
        let scope = self.names.open();
        self.depth += 1;
        let given = inside(self);
        self.depth -= 1;
        self.names.close(scope);
        self.waiting = waiting;
        (std::mem::replace(&mut self.lines, lines), given)
    }

    fn braces(&mut self, opening: String, lines: Vec<String>) {
        self.line(format!("{opening} {{"));
        self.lines.extend(lines);
        self.line("}".to_owned());
    }

    /// Declares the variable that carries `value`, which starts as `initial`.
    fn carrier(&mut self, value: ValueId, initial: ValueId, result: Option<ValueId>) {
        let wanted = self.source_name(value).or_else(|| self.source_name(result?));
        let name = self.names.fresh(wanted.as_deref().unwrap_or("carried"));
        let initial = self.take(initial);
        let declaration = self.variable(value, &name, Some(&initial));
        self.line(declaration);
    }

    /// A nest gets a caption if it is outermost, or is one of several and has a caption of its own.
    pub fn any_loop(&mut self, node: &'a Node, is_one_of_several: bool) {
        let outer = self.caption.clone();
        if (outer.is_none() || is_one_of_several)
            && let Some(own) = caption(self.design, node).filter(|own| outer.as_ref() != Some(own))
        {
            if self.lines.last().is_some_and(|line| !line.is_empty()) {
                self.lines.push(String::new());
            }
            self.line(own.clone());
            self.caption = Some(own);
        }
        match &node.kind {
            Kind::For(affine) => self.affine_loop(node, affine),
            Kind::Operation(operation) => self.while_loop(node, operation),
            _ => {}
        }
        self.caption = outer;
    }

    /// The source's own label, or else what the loop computes and what it counts.
    fn label(&mut self, node: &Node, counter: &str) -> String {
        let given = self.design.spelling.labels.get(&node.origin).cloned();
        let carried = || Some(self.named.get(*node.arguments().get(1)?)?.term.text.as_str());
        let made = || {
            format!("{}_{counter}", subject(self.design, node).or_else(carried).unwrap_or("loop"))
        };
        let wanted = given.unwrap_or_else(made);
        self.labels.fresh(&wanted)
    }

    /// Vitis takes an interval as a floor, so only one that was asked for is written, never an estimate.
    fn pipeline(&mut self, asked: Option<u32>) {
        self.vitis_pragma(&format!("pipeline II={}", asked.unwrap_or(1)));
    }

    fn loop_pragmas(&mut self, node: &Node, affine: &Loop) {
        let Directives { pipeline, no_pipeline, unroll, flatten, .. } = affine.directives;
        let trips = self.design.ranges.trips(affine, &self.enclosing);
        let trips = trips.or(affine.directives.most_trips.map(|most| (0, most)));
        if let Some((fewest, most)) = trips.filter(|_| affine.constant_range().is_none()) {
            self.vitis_pragma(&format!("loop_tripcount min={fewest} max={most}"));
        }
        if no_pipeline {
            self.vitis_pragma("pipeline off");
        } else if is_pipelined(node) {
            self.pipeline(pipeline);
            self.dependences(affine);
        }
        // The loops over tiles must become one pipeline, even for a tool that is set not to flatten unasked.
        let is_tile_loop = is_pipelined(node)
            && node.holds_loop()
            && affine.constant_range().is_some()
            && self.enclosing.last().is_some_and(|outer| outer.body.len() == 1);
        match flatten {
            Some(false) => self.vitis_pragma("loop_flatten off"),
            _ if flatten.is_some() || is_tile_loop => self.vitis_pragma("loop_flatten"),
            _ => {}
        }
        match unroll {
            Some(_) if !stays_a_loop(node) => self.vitis_pragma("unroll"),
            Some(factor) => self.vitis_pragma(&format!("unroll factor={factor}")),
            None => {}
        }
    }

    /// What is known of the iterations of a pipeline, for each memory that it both writes and reads.
    fn dependences(&mut self, affine: &Loop) {
        let values = &self.design.function.values;
        let mut read = BTreeSet::new();
        walk(&affine.body, &mut |node| {
            read.extend(node.access().filter(|_| !node.results().is_empty()).map(|own| own.array));
        });
        for &array in written_arrays(&affine.body).intersection(&read) {
            let claimed = values.claimed_independence(affine, array).map(|claim| claim.distance);
            let proved = affine.directives.distance.map(|distance| Some(distance.into()));
            let kind = match claimed.or(proved) {
                _ if values.build(array).is_complete(&self.design.arrays[&array].shape) => continue,
                Some(Some(distance)) => format!("RAW distance={distance} true"),
                Some(None) => "RAW false".to_owned(),
                None => continue,
            };
            let name = self.places[&array].base.clone();
            self.vitis_pragma(&format!("dependence variable={name} inter {kind}"));
        }
    }

    fn affine_loop(&mut self, node: &'a Node, affine: &'a Loop) {
        for &Carried { initial, argument, result, .. } in &affine.carried {
            // Another loop's variable goes on, if this is all that needs its value.
            if self.carried.contains(&initial) && self.foldable.contains(&initial) {
                self.named.insert(argument, self.named[&initial].clone());
            } else {
                self.carrier(argument, initial, Some(result));
            }
            self.carried.extend([argument, result]);
        }
        self.settle_all();
        let (body, header) = self.block(|printer| {
            let header = printer.header(node, affine);
            printer.loop_pragmas(node, affine);
            printer.enclosing.push(affine);
            match printer.has_region_loop {
                true => printer.region(&affine.body),
                false => printer.nodes(&affine.body),
            }
            printer.enclosing.pop();
            printer.assign(affine.carried.iter().map(|carried| (carried.argument, carried.next)));
            header
        });
        self.braces(header, body);
        for carried in &affine.carried {
            self.named.insert(carried.result, self.named[&carried.argument].clone());
        }
    }

    fn header(&mut self, node: &Node, affine: &Loop) -> String {
        let first = self.extreme(Extreme::Greatest, &affine.lower);
        let end = self.extreme(Extreme::Least, &affine.upper);
        let free = COUNTERS.into_iter().find(|name| !self.names.is_taken(name));
        let wanted = self.source_name(affine.counter);
        let name = self.names.fresh(wanted.as_deref().or(free).unwrap_or("i"));
        let (spelled, held) = match self.design.ranges.is_narrow(affine.counter) {
            true => ("int", Integer::INT),
            false => ("int64_t", Integer::signed(64)),
        };
        let counter = Term::primary(&name, &self.design.function.values[affine.counter])
            .holding(held, self.design.ranges.of_expr(&affine.counter.into()));
        let test = counter.binary("<", &end).text;
        self.named.insert(affine.counter, Held { term: counter, reads: Default::default() });
        let step = if affine.step == 1 { "++".to_owned() } else { format!(" += {}", affine.step) };
        let label = self.label(node, &name);
        format!("{label}: for ({spelled} {name} = {}; {test}; {name}{step})", first.text)
    }

    fn while_loop(&mut self, node: &'a Node, operation: &'a Operation) {
        let [test, body] = [0, 1].map(|region| &operation.regions[region][0]);
        let [passed, yielded] = [test, body].map(|block| {
            block.nodes.last().and_then(Node::as_operation).map_or(&[][..], |last| &last.operands)
        });
        for (&argument, &initial) in test.arguments.iter().zip(&operation.operands) {
            self.carrier(argument, initial, None);
        }
        self.settle_all();
        // A value that the test passes on as it came needs no second variable.
        let mut copied = Vec::new();
        for ((&result, &argument), &source) in
            operation.results.iter().zip(&body.arguments).zip(&passed[1..])
        {
            if !test.arguments.contains(&source) {
                let name =
                    self.names.fresh(self.source_name(argument).as_deref().unwrap_or("passed"));
                let declaration = self.variable(result, &name, None);
                self.line(declaration);
                copied.push((result, source));
            }
            let held = self.named[if test.arguments.contains(&source) { &source } else { &result }]
                .clone();
            self.named.extend([(argument, held.clone()), (result, held)]);
        }
        let label = self.label(node, "while");
        let (lines, condition) = self.block(|printer| {
            if is_pipelined(node) {
                printer.pipeline(None);
            }
            let pragmas = printer.lines.len();
            printer.nodes(&test.nodes);
            printer.assign(copied);
            let mut condition = printer.take(passed[0]);
            if printer.lines.len() > pragmas {
                printer.line(format!(
                    "if ({}) break;",
                    condition.prefixed("!", &Type::Integer(1)).text
                ));
                condition = Term::truth(true);
            }
            printer.nodes(&body.nodes);
            printer.assign(test.arguments.iter().copied().zip(yielded.iter().copied()));
            condition
        });
        self.braces(format!("{label}: while ({})", condition.text), lines);
    }

    pub fn branch(&mut self, node: &'a Node, branch: &'a Branch) {
        let test = self.hold(|printer| printer.conditions(&branch.conditions));
        self.settle_readers(&written_arrays(std::slice::from_ref(node)));
        let scope = self.names.open();
        let mut declarations = Vec::new();
        for merge in &branch.merges {
            let mut candidates = [merge.result, merge.then].into_iter();
            let wanted = candidates.find_map(|candidate| self.source_name(candidate));
            let name = self.names.fresh(&wanted.unwrap_or_else(|| self.described(node)));
            // What the other side only passes on is the first value.
            let initial = branch.otherwise.is_empty().then(|| self.take(merge.otherwise));
            declarations.push(self.variable(merge.result, &name, initial.as_ref()));
        }
        let (then, chosen) = self.side(branch, true);
        let (otherwise, other) = self.side(branch, false);
        if let (Some(chosen), Some(other)) = (chosen, other) {
            self.names.close(scope);
            let term =
                self.choice(branch.merges[0].result, &test.term, [&chosen.term, &other.term]);
            let reads = [test.reads, chosen.reads, other.reads].into_iter().flatten().collect();
            return self.define(node, Held { term, reads });
        }
        declarations.into_iter().for_each(|declaration| self.line(declaration));
        self.braces(format!("if ({})", test.term.text), then);
        if !branch.otherwise.is_empty() {
            self.otherwise(otherwise);
        }
    }

    /// The lines of one side; and the value that it gives, if that is all that it does.
    fn side(&mut self, branch: &'a Branch, is_then: bool) -> (Vec<String>, Option<Held>) {
        let merges = branch.merges.iter();
        let pairs: Vec<_> = merges
            .map(|merge| (merge.result, if is_then { merge.then } else { merge.otherwise }))
            .collect();
        self.block(|printer| {
            printer.nodes(if is_then { &branch.then } else { &branch.otherwise });
            let (&[(result, value)], true) = (&pairs[..], printer.lines.is_empty()) else {
                printer.assign(pairs);
                return None;
            };
            let held = printer.hold(|printer| printer.take(value));
            let name = &printer.named[&result].term.text;
            printer.line(printer.element(result).assignment(name, &held.term));
            Some(held)
        })
    }

    /// Goes on from the closing brace of an `if`.
    fn otherwise(&mut self, lines: Vec<String>) {
        self.lines.pop();
        let indent = "  ".repeat(self.depth + 1);
        let mut own = lines
            .iter()
            .filter_map(|line| line.strip_prefix(&indent))
            .filter(|line| !line.starts_with(' '));
        match own.next().filter(|first| first.starts_with("if (")) {
            Some(first) if own.all(|line| line.starts_with('}')) => {
                self.line(format!("}} else {first}"));
                let rest = lines[1..].iter().map(|line| line.strip_prefix("  ").unwrap_or(line));
                self.lines.extend(rest.map(str::to_owned));
            }
            _ => self.braces("} else".to_owned(), lines),
        }
    }
}
