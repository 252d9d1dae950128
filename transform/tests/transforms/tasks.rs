//! Random tasks on random programs: each design that `apply` accepts is proved equal to the input, with each
//! FIFO used in order. `NESTFUSE_TASK_CASES` sets how many programs of each kind there are.

use std::fmt::Write;

use nestfuse_mlir::Source;
use nestfuse_program::{Function, Indices};
use nestfuse_transform::{
    Cause, Dataflow, Design, End, FifoDesign, Link, Nests, Rows, Strips, Subject, Sweep,
    TaskDesign, Wiring, apply,
};
use nestfuse_verify::Verdict;

use crate::{
    choices::Choices,
    designer::{
        self,
        Transform::{self, Fuse, Partition, Pipeline, TileSums},
    },
    edits::edited,
    program::{Outcome, Program},
    stages, wild,
};

const CASES: u64 = 60;
/// How many loops are tried as the rows of a task.
const ROW_ATTEMPTS: usize = 12;
/// How many lanes are tried for a FIFO with direct ends.
const LANE_ATTEMPTS: usize = 12;

#[derive(Clone)]
struct Plane {
    name: String,
    shape: [i64; 2],
}

impl Plane {
    fn at(&self, subscripts: &str) -> String {
        format!("{}[{subscripts}] : memref<{}x{}xf32>", self.name, self.shape[0], self.shape[1])
    }
}

/// Layers as networks have them: padded, strided, pointwise, transposed, upscaled, and joined by skips.
struct Layers<'a> {
    choices: &'a mut Choices,
    text: String,
    planes: Vec<Plane>,
}

impl Layers<'_> {
    fn program(choices: &mut Choices) -> String {
        let input = Plane { name: "%in".to_owned(), shape: [12, choices.pick(&[6, 8])] };
        let mut layers = Layers { choices, text: String::new(), planes: vec![input.clone()] };
        for _ in 0..layers.choices.within(1, 5) {
            layers.layer();
        }
        let last = layers.planes[layers.planes.len() - 1].clone();
        let output = Plane { name: "%out".to_owned(), ..last.clone() };
        layers.join(&last, &output);
        let [input, output] = [input, output].map(|plane| plane.at("").replace("[]", ""));
        let constants = "%one = arith.constant 1.0 : f32\n%two = arith.constant 2.0 : f32";
        format!("func.func @layers({input}, {output}) {{\n{constants}\n{}return\n}}\n", layers.text)
    }

    fn nest(&mut self, [rows, columns]: [i64; 2], body: &str) {
        let mut loops = [format!("%i = 0 to {rows}"), format!("%j = 0 to {columns}")];
        loops.rotate_left(self.choices.percent(25).into());
        let [outer, inner] = loops;
        writeln!(self.text, "affine.for {outer} {{ affine.for {inner} {{\n{body}\n}} }}").unwrap();
    }

    fn plane(&mut self, shape: [i64; 2], is_filled: bool) -> Plane {
        let plane = Plane { name: format!("%t{}", self.planes.len()), shape };
        let (name, kind) = (&plane.name, self.choices.pick(&["alloca", "alloc"]));
        writeln!(self.text, "{name} = memref.{kind}() : memref<{}x{}xf32>", shape[0], shape[1])
            .unwrap();
        if is_filled {
            let value = self.choices.pick(&["%one", "%two"]);
            self.nest(shape, &format!("affine.store {value}, {}", plane.at("%i, %j")));
        }
        self.planes.push(plane.clone());
        plane
    }

    fn copy(&mut self, shape: [i64; 2], from: String, to: String) {
        self.nest(shape, &format!("%0 = affine.load {from}\naffine.store %0, {to}"));
    }

    /// With the earliest plane of its shape.
    fn join(&mut self, source: &Plane, target: &Plane) {
        let skip = self.planes.iter().find(|plane| plane.shape == source.shape).unwrap();
        let [one, other, to] = [source, skip, target].map(|plane| plane.at("%i, %j"));
        let body = "%2 = arith.subf %0, %1 : f32\naffine.store %2,";
        self.nest(
            source.shape,
            &format!("%0 = affine.load {one}\n%1 = affine.load {other}\n{body} {to}"),
        );
    }

    fn layer(&mut self) {
        let back = if self.choices.percent(20) { self.choices.below(self.planes.len()) } else { 0 };
        let source = self.planes[self.planes.len() - 1 - back].clone();
        let (shape @ [rows, columns], cell) = (source.shape, source.at("%i, %j"));
        match self.choices.below(11) {
            0 => {
                let target = self.plane(shape, false);
                self.join(&source, &target);
            }
            1 => {
                let target = self.plane([columns, rows], false);
                self.copy(shape, cell, target.at("%j, %i"));
            }
            2 if rows < 8 => {
                let target = self.plane([2 * rows, columns], true);
                self.copy(shape, cell, target.at("%i * 2 + 1, %j"));
            }
            3 | 4 => {
                let [above, below] = [(); 2].map(|()| self.choices.within(0, 2));
                let target = self.plane([above + rows + below, columns + 2], true);
                self.copy(shape, cell, target.at(&format!("%i + {above}, %j + 1")));
            }
            5 => {
                let target = self.plane([rows + 1, columns + 3], true);
                let body =
                    format!("%0 = affine.load {cell}\n%1 = arith.negf %0 : f32\naffine.store %1,");
                self.nest(shape, &format!("{body} {}", target.at("%i + 1, %j + 2")));
            }
            6 | 7 => self.pointwise(&source),
            _ => self.window(&source),
        }
    }

    /// Each cell of a row is made from all of the source's.
    fn pointwise(&mut self, source: &Plane) {
        let [rows, columns] = source.shape;
        let shape = [rows, self.choices.pick(&[4, 6, 8])];
        let target = self.plane(shape, true);
        let (tap, sum) = (source.at("%i, %u"), target.at("%i, %j"));
        let step = format!(
            "%0 = affine.load {tap}\n%1 = affine.load {sum}\n%2 = arith.subf %0, %1 : f32\naffine.store %2, {sum}"
        );
        self.nest(shape, &format!("affine.for %u = 0 to {columns} {{\n{step}\n}}"));
    }

    /// Rows that lie outside the source are skipped.
    fn window(&mut self, source: &Plane) {
        let [rows, columns] = source.shape;
        let (taps, stride) = (self.choices.within(1, 4), self.choices.within(1, 3));
        let first = self.choices.within(-1, 1);
        let target = self.plane([((rows - taps) / stride + 1).max(1), columns], true);
        let row = format!("%i * {stride} + %u + {first}");
        let inside = format!(
            "affine_set<(i, u) : (i * {stride} + u + {first} >= 0, {rows} - 1 - i * {stride} - u - {first} >= 0)>"
        );
        let (tap, sum) = (source.at(&format!("{row}, %j")), target.at("%i, %j"));
        let step = format!(
            "%0 = affine.load {tap}\n%1 = affine.load {sum}\n%2 = arith.subf %0, %1 : f32\naffine.store %2, {sum}"
        );
        let body =
            format!("affine.for %u = 0 to {taps} {{ affine.if {inside}(%i, %u) {{\n{step}\n}} }}");
        self.nest(target.shape, &body);
    }
}

fn random_cuts(nests: &Nests, subject: &Subject, choices: &mut Choices) -> Vec<TaskDesign> {
    let (ties, indices) = (nests.ties(false), Indices::of(subject.function()));
    let mut starts: Vec<usize> =
        (0..ties.len()).filter(|&at| at == 0 || !ties[at] && choices.percent(80)).collect();
    starts.push(ties.len());
    let task = |pair: &[usize]| {
        let own = &nests.nests[pair[0]..pair[1]];
        let attempts = if choices.percent(15) { 0 } else { ROW_ATTEMPTS };
        let mut offered = (0..attempts).map(|_| Rows {
            loops: own.iter().map(|_| choices.pick(&[0, 0, 1])).collect(),
            height: choices.pick(&[1, 1, 2, 3]),
        });
        let rows = offered.find(|rows| Strips::of(own, rows, &indices).is_ok());
        TaskDesign {
            nests: own.len(),
            rows,
            unpadded: choices.percent(70),
            ..TaskDesign::default()
        }
    };
    starts.windows(2).map(task).collect()
}

fn random_dataflow(
    subject: &Subject,
    foci: &[Transform],
    choices: &mut Choices,
) -> Option<Dataflow> {
    let forks = if choices.percent(75) { vec![0] } else { Vec::new() };
    let nests = Nests::of(subject, &forks).ok()?;
    let mut tasks = random_cuts(&nests, subject, choices);
    let wiring = Wiring::of(nests, &tasks, subject).ok()?;
    let mut strips = Vec::new();
    for (at, task) in tasks.iter_mut().enumerate() {
        let focus = choices.pick(foci);
        let strip = wiring.subject(at, subject);
        let design = designer::design(&strip, focus, choices);
        task.design = design.filter(|_| choices.percent(70)).unwrap_or_default();
        strips.push(apply(&strip, &task.design).unwrap());
    }
    for link in &wiring.links {
        tasks[link.from].fifos.extend(random_fifo(&wiring, link, &strips, choices));
    }
    Some(Dataflow { forks, tasks })
}

fn random_fifo(
    wiring: &Wiring,
    link: &Link,
    strips: &[Function],
    choices: &mut Choices,
) -> Option<FifoDesign> {
    let (rows, shape) = (link.windows?[0].dimension, wiring.passing_shape(link));
    let sweeps = [(link.from, End::Writer), (link.to, End::Reader)]
        .map(|(task, end)| wiring.sweep(link, end, &strips[task]).filter(|_| choices.percent(80)));
    let mut fifo = FifoDesign { depth: choices.pick(&[1, 2, 5]), ..FifoDesign::default() };
    for _ in 0..LANE_ATTEMPTS {
        let lanes =
            |(at, &extent): (usize, &i64)| if at == rows { 1 } else { choices.within(1, extent) };
        fifo.lanes = shape.iter().enumerate().map(lanes).collect();
        if Sweep::common_order(sweeps.iter().flatten(), &fifo.lanes).is_some() {
            [fifo.direct_write, fifo.direct_read] = sweeps.map(|sweep| sweep.is_some());
            break;
        }
    }
    Some(fifo)
}

/// A design whose FIFOs are deepened until it is not refused for a deadlock.
fn random_design(subject: &Subject, foci: &[Transform], choices: &mut Choices) -> Option<Design> {
    let mut design =
        Design { dataflow: Some(random_dataflow(subject, foci, choices)?), ..Design::default() };
    while let Err(refusal) = apply(subject, &design) {
        let tasks = design.dataflow.iter_mut().flat_map(|dataflow| &mut dataflow.tasks);
        tasks.flat_map(|task| &mut task.fifos).for_each(|fifo| fifo.depth *= 2);
        if matches!(refusal.cause, Cause::NotInTask) {
            return None;
        }
        assert!(matches!(refusal.cause, Cause::Deadlock(_)), "{}", refusal.cause);
    }
    Some(design)
}

/// Each strip's design has one of `foci`. Gives the designs of the programs that took tasks, and how many programs there were.
fn check(generate: fn(&mut Choices) -> String, foci: &[Transform]) -> (Vec<Dataflow>, usize) {
    let cases = std::env::var("NESTFUSE_TASK_CASES").map_or(CASES, |cases| cases.parse().unwrap());
    let tasks = |seed: u64| {
        let choices = &mut Choices::seeded(seed);
        let text = generate(choices);
        let program = Program { source: Source::text("random", &text), ..Program::default() };
        let design = program.with_subject(|subject| random_design(subject, foci, choices))?;
        for design in [&edited(&design, choices), &design] {
            if let Outcome::Applied { finding, .. } = program.apply(design) {
                let design = serde_json::to_string(design).unwrap();
                assert_eq!(
                    finding.verdict,
                    Verdict::Proved,
                    "{finding}\n// APPLY: {design}\n{text}"
                );
            }
        }
        design.dataflow
    };
    ((0..cases).filter_map(tasks).collect(), cases as usize)
}

#[test]
fn layers_keep_their_results_as_tasks() {
    let (designs, cases) =
        check(Layers::program, &[Pipeline, Fuse, Partition, TileSums, TileSums, TileSums]);
    assert!(5 * designs.len() > 4 * cases, "only {} took tasks", designs.len());
    let fifos = || designs.iter().flat_map(|design| &design.tasks).flat_map(|task| &task.fifos);
    for direct in [[true, true], [true, false], [false, true], [false, false]] {
        let count = fifos().filter(|fifo| [fifo.direct_write, fifo.direct_read] == direct).count();
        assert!(20 * count > cases, "only {count} FIFOs are {direct:?}");
    }
}

#[test]
fn other_programs_keep_their_results_as_tasks() {
    let [(stages, cases), (wild, _)] = [stages::program, wild::program]
        .map(|generate| check(generate, &[Pipeline, Fuse, Partition]));
    assert!(10 * (stages.len() + wild.len()) > cases);
}
