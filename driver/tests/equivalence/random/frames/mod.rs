//! Pipelines over small frames and signals: windows with borders, strides, upscales, tables, recurrences and
//! branches that rejoin. A stage reads only cells that hold a value.

mod window;

use super::choices::Choices;

/// No stage makes a frame with a longer side, or reads one with a shorter.
const LONGEST: i64 = 26;
const SHORTEST: i64 = 5;
const COUNTERS: [&str; 2] = ["%y", "%x"];

#[derive(Clone)]
struct Plane {
    name: String,
    /// Along each axis, at the greatest size.
    extents: Vec<i64>,
    /// The extent of its last dimension, if it has channels.
    channels: Option<i64>,
}

struct Writer<'a> {
    choices: &'a mut Choices,
    element: &'static str,
    /// The first input's extents, which the arguments `%size0` and `%size1` may shorten.
    sized: Option<Vec<i64>>,
    arguments: Vec<String>,
    head: String,
    text: String,
    planes: Vec<Plane>,
    /// The next frame that is made is an output.
    is_last: bool,
}

impl Writer<'_> {
    fn line(&mut self, line: impl AsRef<str>) {
        self.text += line.as_ref();
        self.text.push('\n');
    }

    fn fresh(&self) -> String {
        format!("%v{}", self.text.len())
    }

    fn define(&mut self, operation: impl AsRef<str>) -> String {
        let name = self.fresh();
        self.line(format!("{name} = {}", operation.as_ref()));
        name
    }

    fn memref(&self, plane: &Plane) -> String {
        let shape = plane.extents.iter().chain(&plane.channels);
        format!(
            "memref<{}{}>",
            shape.map(|own| format!("{own}x")).collect::<String>(),
            self.element
        )
    }

    fn load(&mut self, dialect: &str, plane: &Plane, mut subscripts: Vec<String>) -> String {
        if let Some(count) = plane.channels {
            let channel = self.choices.below(count as usize);
            subscripts.push(self.define(format!("arith.constant {channel} : index")));
        }
        let subscripts = subscripts.join(", ");
        self.define(format!("{dialect}.load {}[{subscripts}] : {}", plane.name, self.memref(plane)))
    }

    /// Each channel gets another value.
    fn store(&mut self, value: &str, plane: &Plane, subscripts: &[String]) {
        let mut value = value.to_owned();
        for channel in 0..plane.channels.unwrap_or(1) {
            let channel = plane.channels.map_or(String::new(), |_| format!(", {channel}"));
            let cell = format!("{}[{}{channel}]", plane.name, subscripts.join(", "));
            self.line(format!("affine.store {value}, {cell} : {}", self.memref(plane)));
            value = self.combine(&value, "%k");
        }
    }

    fn combine(&mut self, one: &str, other: &str) -> String {
        let operations =
            if self.element == "f32" { ["subf", "addf", "mulf"] } else { ["subi", "addi", "muli"] };
        let operation = self.choices.pick(&operations);
        self.define(format!("arith.{operation} {one}, {other} : {}", self.element))
    }

    /// The latest plane, more often than not.
    fn source(&mut self) -> Plane {
        let back = if self.choices.percent(25) { self.choices.below(self.planes.len()) } else { 0 };
        self.planes[self.planes.len() - 1 - back].clone()
    }

    fn plane(&mut self, extents: Vec<i64>, is_argument: bool) -> Plane {
        let channels = self.choices.percent(12).then(|| self.choices.within(2, 3));
        let plane = Plane { name: format!("%f{}", self.planes.len()), extents, channels };
        if is_argument {
            let port = self.choices.pick(&["", "", r#" {nestfuse.protocol = "memory"}"#]);
            self.arguments.push(format!("{}: {}{port}", plane.name, self.memref(&plane)));
        } else {
            self.head += &format!("{} = memref.alloca() : {}\n", plane.name, self.memref(&plane));
        }
        self.planes.push(plane.clone());
        plane
    }

    fn target(&mut self, extents: Vec<i64>) -> Plane {
        let is_output = self.is_last || self.choices.percent(10);
        self.plane(extents, is_output)
    }

    /// `extent`, as it is in one run.
    fn size(&mut self, axis: usize, extent: i64) -> String {
        let name = format!("%n{}", self.head.len());
        self.head += &match &self.sized {
            Some(most) => {
                let map = format!("affine_map<()[s0] -> (s0 + {})>", extent - most[axis]);
                format!("{name} = affine.apply {map}()[%bound{axis}]\n")
            }
            None => format!("{name} = arith.constant {extent} : index\n"),
        };
        name
    }

    /// Writes loops over `extents` around what `body` writes. It is given their counters.
    fn nest(&mut self, extents: &[i64], body: impl FnOnce(&mut Self, Vec<String>)) {
        let mut axes: Vec<usize> = (0..extents.len()).collect();
        if self.choices.percent(8) {
            axes.reverse();
        }
        for axis in axes {
            let size = self.size(axis, extents[axis]);
            self.line(format!("affine.for {} = 0 to {size} {{", COUNTERS[axis]));
        }
        body(self, COUNTERS[..extents.len()].iter().map(|&own| own.to_owned()).collect());
        self.line("}".repeat(extents.len()));
    }

    /// The head of an `affine.if`: along each axis, `operands` sum to at least `margins[0]`, and are more than
    /// `margins[1]` short of the extent.
    fn inside(
        &mut self,
        extents: &[i64],
        operands: impl Fn(usize) -> String,
        margins: impl Fn(usize) -> [i64; 2],
    ) -> String {
        let axes = || 0..extents.len();
        let list = |each: &dyn Fn(usize) -> String| axes().map(each).collect::<Vec<_>>().join(", ");
        let sums: Vec<String> = axes().map(|axis| self.sum(&operands(axis), 0)).collect();
        let sizes: Vec<String> = axes().map(|axis| self.size(axis, extents[axis])).collect();
        let tests = list(&|axis| {
            let [before, after] = margins(axis);
            format!("d{axis} - {before} >= 0, s{axis} - d{axis} + {} >= 0", -after - 1)
        });
        let [dimensions, symbols] = ["d", "s"].map(|kind| list(&|axis| format!("{kind}{axis}")));
        format!(
            "affine.if affine_set<({dimensions})[{symbols}] : ({tests})>({})[{}]",
            sums.join(", "),
            sizes.join(", ")
        )
    }

    /// The sum of one or two indices and a constant.
    fn sum(&mut self, operands: &str, constant: i64) -> String {
        let (dimensions, sum) =
            if operands.contains(',') { ("d0, d1", "d0 + d1") } else { ("d0", "d0") };
        self.define(format!(
            "affine.apply affine_map<({dimensions}) -> ({sum} + {constant})>({operands})"
        ))
    }

    /// A copy with a margin, which holds a constant or the nearest cell.
    fn pad(&mut self) {
        let source = self.source();
        let margin = self.choices.within(1, 2);
        let target = self.target(source.extents.iter().map(|extent| extent + 2 * margin).collect());
        self.nest(&target.extents, |writer, here| writer.store("%k", &target, &here));
        self.nest(&source.extents, |writer, here| {
            let value = writer.load("affine", &source, here.clone());
            writer.store(&value, &target, &each(&here, |own| format!("{own} + {margin}")));
        });
        if let &[_, columns] = &target.extents[..]
            && self.choices.percent(50)
        {
            let [size, last] = [self.size(1, columns), self.size(0, target.extents[0] - 1)];
            self.line(format!("affine.for %x = 0 to {size} {{"));
            for [edge, near] in [
                ["0".to_owned(), margin.to_string()],
                [format!("symbol({last})"), format!("symbol({last}) - {margin}")],
            ] {
                let value = self.load("affine", &target, vec![near, "%x".to_owned()]);
                self.store(&value, &target, &[edge, "%x".to_owned()]);
            }
            self.line("}");
        }
    }

    /// By reading each cell several times, or by writing several cells of it.
    fn upscale(&mut self) {
        let source = self.source();
        let factor = self.choices.pick(&[2, 2, 3]);
        if self.sized.is_some() || source.extents.iter().any(|extent| extent * factor > LONGEST) {
            return self.decimate();
        }
        let target = self.target(source.extents.iter().map(|extent| extent * factor).collect());
        if self.choices.percent(60) {
            return self.nest(&target.extents, |writer, here| {
                let value = writer.load(
                    "affine",
                    &source,
                    each(&here, |own| format!("{own} floordiv {factor}")),
                );
                writer.store(&value, &target, &here);
            });
        }
        self.nest(&source.extents, |writer, here| {
            let mut value = writer.load("affine", &source, here.clone());
            for cell in 0..factor.pow(here.len() as u32) {
                let phases = here.iter().zip([cell % factor, cell / factor]);
                let subscripts: Vec<_> =
                    phases.map(|(own, phase)| format!("{own} * {factor} + {phase}")).collect();
                writer.store(&value, &target, &subscripts);
                value = writer.combine(&value, "%k");
            }
        });
    }

    /// By a stride in the load, or by a guard on the store.
    fn decimate(&mut self) {
        if self.sized.is_some() {
            return self.join();
        }
        let source = self.source();
        let target = self.target(source.extents.iter().map(|extent| (extent + 1) / 2).collect());
        if self.choices.percent(60) {
            return self.nest(&target.extents, |writer, here| {
                let value = writer.load("affine", &source, each(&here, |own| format!("{own} * 2")));
                writer.store(&value, &target, &here);
            });
        }
        self.nest(&source.extents, |writer, here| {
            for counter in &here {
                writer.line(format!("affine.if affine_set<(d0) : (d0 mod 2 == 0)>({counter}) {{"));
            }
            let value = writer.load("affine", &source, here.clone());
            writer.store(&value, &target, &each(&here, |own| format!("{own} floordiv 2")));
            writer.line("}".repeat(here.len()));
        });
    }

    /// Cell by cell, of two planes that are cropped to one size.
    fn join(&mut self) {
        let [latest, mut other] = [self.source(), self.choices.pick(&self.planes)];
        if self.choices.percent(25) {
            other = self.plane(latest.extents.clone(), true);
        }
        let target = self.target(
            latest.extents.iter().zip(&other.extents).map(|(one, other)| *one.min(other)).collect(),
        );
        self.nest(&target.extents, |writer, here| {
            let [one, other] = [&latest, &other].map(|plane| {
                let spare =
                    plane.extents.iter().zip(&target.extents).map(|(own, least)| own - least);
                let shifted = |(own, spare)| format!("{own} + {}", writer.choices.within(0, spare));
                let subscripts = here.iter().zip(spare).map(shifted).collect();
                writer.load("affine", plane, subscripts)
            });
            let value = writer.blend(&one, &other);
            writer.store(&value, &target, &here);
        });
    }

    /// For integers, perhaps through a table, or by a division that data guards.
    fn blend(&mut self, one: &str, other: &str) -> String {
        let element = self.element;
        let other = match self.choices.below(if element == "f32" { 1 } else { 4 }) {
            1 => {
                let entry = self.entry(other);
                self.define(format!("memref.load %table[{entry}] : memref<8x{element}>"))
            }
            2 => {
                let is_safe = self.define(format!("arith.cmpi sgt, {other}, %k : {element}"));
                self.define(format!(
                    "scf.if {is_safe} -> {element} {{ {is_safe}_ratio = arith.divsi {one}, {other} : {element}\n\
                     scf.yield {is_safe}_ratio : {element} }} else {{ scf.yield %k : {element} }}"
                ))
            }
            _ => other.to_owned(),
        };
        self.combine(one, &other)
    }

    /// An index from 0 to 3.
    fn entry(&mut self, value: &str) -> String {
        let masked = self.define(format!("arith.andi {value}, %k : {}", self.element));
        self.define(format!("arith.index_cast {masked} : {} to index", self.element))
    }

    /// Each cell takes in the one before it, along one axis.
    fn recurrence(&mut self) {
        let source = self.source();
        let target = self.target(source.extents.clone());
        let axis = self.choices.below(source.extents.len());
        self.nest(&target.extents, |writer, mut here| {
            let value = writer.load("affine", &source, here.clone());
            writer.store(&value, &target, &here);
            writer.line(format!("affine.if affine_set<(d0) : (d0 - 1 >= 0)>({}) {{", here[axis]));
            let cell = here.clone();
            here[axis] += " - 1";
            let before = writer.load("affine", &target, here);
            let value = writer.combine(&value, &before);
            writer.store(&value, &target, &cell);
            writer.line("}");
        });
    }

    /// Of a plane, from its own cells as they were.
    fn update(&mut self) {
        let plane = self.source();
        if self.is_last {
            return self.join();
        }
        let port = format!("{}: {}", plane.name, self.memref(&plane));
        for argument in self.arguments.iter_mut().filter(|own| **own == port) {
            *argument += r#" {nestfuse.protocol = "memory"}"#;
        }
        let shorter: Vec<i64> = plane.extents.iter().map(|extent| extent - 1).collect();
        self.nest(&shorter, |writer, here| {
            let ahead = each(&here, |own| format!("{own} + 1"));
            let [one, other] =
                [here.clone(), ahead].map(|cell| writer.load("affine", &plane, cell));
            let value = writer.combine(&one, &other);
            writer.store(&value, &plane, &here);
        });
    }

    /// A histogram, a sum in a cell, or a sum in `iter_args` that may start anew in each row.
    fn statistic(&mut self) {
        let (source, element) = (self.source(), self.element);
        let counts = format!("memref<4x{element}>");
        self.arguments.push(format!("%counts: {counts}"));
        if self.choices.percent(50) {
            self.line(format!(
                "affine.for %bin = 0 to 4 {{ affine.store %k, %counts[%bin] : {counts} }}"
            ));
            return self.nest(&source.extents, |writer, here| {
                let value = writer.load("affine", &source, here);
                let bin = match element != "f32" && writer.choices.percent(60) {
                    true => writer.entry(&value),
                    false => writer.define("arith.constant 2 : index"),
                };
                let count = writer.define(format!("memref.load %counts[{bin}] : {counts}"));
                let count = writer.combine(&count, &value);
                writer.line(format!("memref.store {count}, %counts[{bin}] : {counts}"));
            });
        }
        let (axes, restarts) = (source.extents.len(), self.choices.percent(40));
        for (axis, &extent) in source.extents.iter().enumerate() {
            let (size, start) =
                (self.size(axis, extent), if axis == 0 || restarts { "%k" } else { "%sum0" });
            self.line(format!("%total{axis} = affine.for {} = 0 to {size} iter_args(%sum{axis} = {start}) -> {element} {{", COUNTERS[axis]));
        }
        let mut value = self.load(
            "affine",
            &source,
            COUNTERS[..axes].iter().map(|&own| own.to_owned()).collect(),
        );
        for axis in (0..axes).rev() {
            if restarts || axis + 1 == axes {
                value = self.combine(&format!("%sum{axis}"), &value);
            }
            self.line(format!("affine.yield {value} : {element} }}"));
            value = format!("%total{axis}");
        }
        self.line(format!("affine.store {value}, %counts[1] : {counts}"));
    }

    fn stage(&mut self) {
        if self.planes.iter().any(|plane| plane.extents.iter().any(|&extent| extent < SHORTEST)) {
            return self.join();
        }
        let window: fn(&mut Self) = Self::window;
        let join: fn(&mut Self) = Self::join;
        let stages = [
            window,
            window,
            window,
            window,
            join,
            join,
            Self::pad,
            Self::upscale,
            Self::decimate,
            Self::recurrence,
            Self::update,
        ];
        self.choices.pick(&stages)(self);
    }
}

fn each(counters: &[String], subscript: impl Fn(&str) -> String) -> Vec<String> {
    counters.iter().map(|own| subscript(own)).collect()
}

pub fn program(choices: &mut Choices) -> String {
    let (element, constant) = choices.pick(&[("i32", "3"), ("f32", "0.75"), ("i8", "3")]);
    let extents: Vec<i64> = (0..choices.pick(&[2, 2, 1])).map(|_| choices.within(8, 13)).collect();
    let sized = choices.percent(12).then(|| extents.clone());
    let mut head = format!("%k = arith.constant {constant} : {element}\n");
    let mut arguments = vec![format!("%table: memref<8x{element}>")];
    for axis in 0..sized.as_ref().map_or(0, Vec::len) {
        arguments.push(format!("%size{axis}: i32"));
        head += &format!("%bound{axis} = arith.index_cast %size{axis} : i32 to index\n");
    }
    let (text, planes, is_last) = Default::default();
    let mut writer = Writer { choices, element, sized, arguments, head, text, planes, is_last };
    writer.plane(extents, true);
    for left in (0..writer.choices.pick(&[1, 2, 2, 3, 3, 4, 5])).rev() {
        writer.is_last = left == 0;
        writer.stage();
    }
    if writer.choices.percent(20) {
        writer.statistic();
    }
    let Writer { arguments, head, text, .. } = writer;
    format!("func.func @kernel({}) {{\n{head}{text}return\n}}\n", arguments.join(", "))
}
