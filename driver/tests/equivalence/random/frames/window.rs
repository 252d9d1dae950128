//! A stage that sums a window, with each kind of border.

use super::{COUNTERS, Plane, Writer};

const TAPS: [&str; 2] = ["%ky", "%kx"];

/// What a window does where it would leave its frame.
#[derive(Clone, Copy, PartialEq)]
enum Border {
    Avoided,
    Clamped,
    Mirrored,
    SkippedTaps,
    ClippedLoops,
    Blanked,
}

#[derive(Clone)]
struct Window {
    source: Plane,
    border: Border,
    /// Along each axis: the taps, how many of them lie before the centre, and the stride.
    shape: Vec<[i64; 3]>,
}

impl Writer<'_> {
    pub(super) fn window(&mut self) {
        use Border::*;
        let source = self.source();
        let border = self.choices.pick(&[
            Avoided,
            Avoided,
            Clamped,
            Mirrored,
            SkippedTaps,
            ClippedLoops,
            Blanked,
        ]);
        let mut along = |_| {
            let count = self.choices.pick(&[3, 1, 2, 3, 4]);
            let may_stride = border == Avoided && self.sized.is_none();
            let before = if border == Avoided { 0 } else { self.choices.within(0, count - 1) };
            [count, before, if may_stride { self.choices.pick(&[1, 2, 2, 3]) } else { 1 }]
        };
        let shape: Vec<[i64; 3]> = source.extents.iter().map(&mut along).collect();
        let shrunk = |(&extent, &[count, _, stride]): (&i64, &[i64; 3])| {
            if border == Avoided { (extent - count) / stride + 1 } else { extent }
        };
        let target = self.target(source.extents.iter().zip(&shape).map(shrunk).collect());
        let window = Window { source, border, shape };
        if border != Blanked && target.channels.is_none() && self.choices.percent(20) {
            return self.summed_in_place(&window, &target);
        }
        self.nest(&target.extents, |writer, here| {
            if border == Blanked {
                let margins = |axis: usize| {
                    [window.shape[axis][1], window.shape[axis][0] - window.shape[axis][1] - 1]
                };
                let head = writer.inside(&target.extents, |axis| here[axis].clone(), margins);
                writer.line(head + " {");
            }
            let sum = writer.taps(&window, 0, "%k");
            writer.store(&sum, &target, &here);
            if border == Blanked {
                writer.line("} else {");
                writer.store("%k", &target, &here);
                writer.line("}");
            }
        });
    }

    fn bordered(&mut self, index: &str, last: &str, border: Border) -> String {
        let zero = self.define("arith.constant 0 : index");
        if border == Border::Clamped && self.choices.percent(50) {
            let floored = self.define(format!("arith.maxsi {index}, {zero} : index"));
            return self.define(format!("arith.minsi {floored}, {last} : index"));
        }
        let mut index = index.to_owned();
        for (end, predicate) in [(&*zero, "slt"), (last, "sgt")] {
            let is_past = self.define(format!("arith.cmpi {predicate}, {index}, {end} : index"));
            let mut instead = end.to_owned();
            if border == Border::Mirrored {
                let back = self.define(format!("arith.subi {end}, {index} : index"));
                instead = self.define(format!("arith.addi {end}, {back} : index"));
            }
            index = self.define(format!("arith.select {is_past}, {instead}, {index} : index"));
        }
        index
    }

    /// `sum` with the window's tap added.
    fn tap(&mut self, window: &Window, sum: &str) -> String {
        let Window { source, border, shape } = window;
        let pair = |axis: usize| format!("{}, {}", COUNTERS[axis], TAPS[axis]);
        let result = format!("{}_guarded", self.fresh());
        if *border == Border::SkippedTaps {
            let head = self.inside(&source.extents, pair, |axis| [shape[axis][1], -shape[axis][1]]);
            self.line(format!("{result} = {head} -> {} {{", self.element));
        }
        let is_affine = !matches!(border, Border::Clamped | Border::Mirrored);
        let subscript = |(axis, &[_, before, stride]): (usize, &[i64; 3])| {
            if is_affine {
                return format!("{} * {stride} + {} - {before}", COUNTERS[axis], TAPS[axis]);
            }
            let (index, last) =
                (self.sum(&pair(axis), -before), self.size(axis, source.extents[axis] - 1));
            self.bordered(&index, &last, *border)
        };
        let subscripts = shape.iter().enumerate().map(subscript).collect();
        let mut term = self.load(if is_affine { "affine" } else { "memref" }, source, subscripts);
        if *border != Border::ClippedLoops && self.choices.percent(40) {
            let weight =
                self.define(format!("affine.load %table[%ky] : memref<8x{}>", self.element));
            term = self.combine(&term, &weight);
        }
        let next = self.combine(sum, &term);
        if *border != Border::SkippedTaps {
            return next;
        }
        self.line(format!(
            "affine.yield {next} : {0} }} else {{ affine.yield {sum} : {0} }}",
            self.element
        ));
        result
    }

    /// The loops over the window from `axis` on, with their sum in `iter_args`.
    fn taps(&mut self, window: &Window, axis: usize, start: &str) -> String {
        let Some(&[count, before, _]) = window.shape.get(axis) else {
            return self.tap(window, start);
        };
        let mut bounds = format!("0 to {count}");
        if window.border == Border::ClippedLoops {
            let (counter, size) = (COUNTERS[axis], self.size(axis, window.source.extents[axis]));
            bounds = format!(
                "max affine_map<(d0) -> (0, {before} - d0)>({counter}) to \
                 min affine_map<(d0)[s0] -> ({count}, s0 + {before} - d0)>({counter})[{size}]"
            );
        }
        let (result, element) = (self.fresh(), self.element);
        self.line(format!(
            "{result} = affine.for {} = {bounds} iter_args({result}_sum = {start}) -> {element} {{",
            TAPS[axis]
        ));
        let next = self.taps(window, axis + 1, &format!("{result}_sum"));
        self.line(format!("affine.yield {next} : {element} }}"));
        result
    }

    /// One nest starts each cell, and another adds the taps to it.
    fn summed_in_place(&mut self, window: &Window, target: &Plane) {
        let border =
            if window.border == Border::ClippedLoops { Border::SkippedTaps } else { window.border };
        self.nest(&target.extents, |writer, here| writer.store("%k", target, &here));
        self.nest(&target.extents, |writer, here| {
            for (tap, [count, ..]) in TAPS.iter().zip(&window.shape) {
                writer.line(format!("affine.for {tap} = 0 to {count} {{"));
            }
            let sum = writer.load("affine", target, here.clone());
            let sum = writer.tap(&Window { border, ..window.clone() }, &sum);
            writer.store(&sum, target, &here);
            writer.line("}".repeat(here.len()));
        });
    }
}
