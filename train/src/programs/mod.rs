//! Random loop programs: chains of stencils, products, reductions, transposes and poolings.
//!
//! Each layer reads an array that an earlier one wrote, so the chains have real dependences, and
//! every access is in bounds by construction.

pub mod body;
mod text;

use anyhow::Result;
use nestfuse_mlir::Source;
use nestfuse_program::Function;
use rand::{
    Rng,
    seq::{IndexedRandom, SliceRandom},
};
use rand_chacha::ChaCha8Rng;

use crate::run::generator;
use text::{Array, Index, Range, Size, Text, Use};

/// The streams of one seed that training never draws from start here.
pub const UNSEEN: u64 = 1 << 40;

#[derive(Clone, Copy)]
pub struct Style {
    pub largest: i64,
    pub symbolic_share: f64,
}

impl Style {
    pub const TRAINING: Self = Self { largest: 64, symbolic_share: 0.1 };
}

/// The MLIR text of program number `stream`.
pub fn program(style: Style, seed: u64, stream: u64) -> String {
    let mut random = generator(seed, stream);
    let bases =
        (0..random.random_range(1..=3)).map(|_| random.random_range(6..=style.largest.max(6)));
    let text = Text::new(
        bases.collect(),
        random.random_bool(0.6),
        random.random_bool(style.symbolic_share),
    );
    let mut chain = Chain { random, text, written: Vec::new() };
    let rank = *[1, 2, 2, 2, 2, 3].choose(&mut chain.random).expect("not empty");
    let shape = (0..rank).map(|_| chain.size()).collect();
    let first = chain.text.array(shape, false);
    chain.written.push(first);
    if chain.random.random_bool(0.12) {
        chain.time_loop();
    } else {
        let layers = chain.random.random_range(2..=6);
        (1..=layers).for_each(|layer| chain.layer(layer < layers));
    }
    chain.text.finish(&format!("program{stream}"))
}

pub fn functions(seed: u64, streams: std::ops::Range<u64>) -> Result<Vec<Function>> {
    let text: String = streams.map(|stream| program(Style::TRAINING, seed, stream)).collect();
    Ok(Source::text("generated", &text).load(None)?.functions)
}

struct Chain {
    random: ChaCha8Rng,
    text: Text,
    written: Vec<Array>,
}

fn plain(array: &Array, counters: &[usize]) -> Use {
    Use {
        array: array.clone(),
        indices: counters.iter().map(|&counter| Index::of(counter)).collect(),
    }
}

impl Chain {
    fn chance(&mut self, share: f64) -> bool {
        self.random.random_bool(share)
    }

    fn size(&mut self) -> Size {
        Size { base: self.random.random_range(0..self.text.bases.len()), less: 0, halved: false }
    }

    fn shuffled(&mut self, mut counters: Vec<usize>, share: f64) -> Vec<usize> {
        if self.chance(share) {
            counters.shuffle(&mut self.random);
        }
        counters
    }

    /// A read of an array of this shape: one that exists, perhaps transposed, or a new argument.
    fn operand(&mut self, counters: Vec<usize>, ranges: &[Range], reuse: f64) -> Use {
        let counters = self.shuffled(counters, 0.3);
        let shape: Vec<Size> = counters.iter().map(|&counter| ranges[counter].end).collect();
        let fitting: Vec<Array> =
            self.written.iter().filter(|array| array.shape == shape).cloned().collect();
        let known = fitting.choose(&mut self.random).cloned().filter(|_| self.chance(reuse));
        plain(&known.unwrap_or_else(|| self.text.array(shape, false)), &counters)
    }

    fn output(&mut self, counters: &[usize], ranges: &[Range], local: bool) -> Use {
        let array =
            self.text.array(counters.iter().map(|&counter| ranges[counter].end).collect(), local);
        self.written.push(array.clone());
        plain(&array, counters)
    }

    fn layer(&mut self, inner: bool) {
        let latest = self.written.len() - 1;
        let pick = if self.chance(0.7) { latest } else { self.random.random_range(0..=latest) };
        let mut source = self.written[pick].clone();
        let local = inner && self.chance(0.6);
        // A second chain, for a later layer to join.
        if inner && self.chance(0.15) {
            source = self.text.array(source.shape, false);
        }
        let roomy = source.shape.iter().all(|&size| self.text.length(size) >= 6 && !size.halved);
        match self.random.random_range(0..100) {
            0..22 if roomy => self.stencil(&source, local),
            22..26 if roomy && !self.text.symbolic => self.pooling(&source, local),
            26..30 if roomy && source.shape.len() < 3 => self.convolution(&source, local),
            30..65 => self.product(&source, local),
            _ => self.elementwise(&source, local),
        }
    }

    fn elementwise(&mut self, source: &Array, local: bool) {
        let mut ranges: Vec<Range> = source.shape.iter().map(|&size| Range::up_to(size)).collect();
        let mut reads = vec![plain(source, &(0..ranges.len()).collect::<Vec<_>>())];
        let in_place = self.chance(0.2);
        if ranges.len() == 1 && !in_place && self.chance(0.4) {
            ranges.push(Range::up_to(self.size()));
        }
        let all: Vec<usize> = (0..ranges.len()).collect();
        while reads.len() < 3 && self.chance(0.5) {
            let some = all.iter().copied().filter(|_| self.chance(0.75)).collect::<Vec<_>>();
            reads.push(self.operand(
                if some.is_empty() { all.clone() } else { some },
                &ranges,
                0.8,
            ));
        }
        let layout = self.shuffled(all.clone(), 0.3);
        let written =
            if in_place { reads[0].clone() } else { self.output(&layout, &ranges, local) };
        let order = self.shuffled(layout, 0.15);
        self.map(&order, &ranges, &reads, &written);
    }

    fn map(&mut self, order: &[usize], ranges: &[Range], reads: &[Use], written: &Use) {
        self.text.open(order, ranges);
        self.text.statement(reads, written, &mut self.random);
        self.text.close(order.len());
    }

    fn taps(&mut self, source: &Array, reach: &[i64], lowest: i64) -> Vec<Use> {
        let tap = |_| {
            let mut offset = |reach: i64| self.random.random_range(0..=reach) + lowest.max(-reach);
            let indices = reach
                .iter()
                .enumerate()
                .map(|(at, &extent)| Index { offset: offset(extent), ..Index::of(at) });
            Use { array: source.clone(), indices: indices.collect() }
        };
        (0..1 + 2 * reach.len()).map(tap).collect()
    }

    fn stencil(&mut self, source: &Array, local: bool) {
        let reach: Vec<i64> =
            source.shape.iter().map(|_| self.random.random_range(0..=2)).collect();
        let shrunk = source
            .shape
            .iter()
            .zip(&reach)
            .map(|(size, reach)| Size { less: size.less + reach, ..*size });
        let (ranges, all): (Vec<Range>, Vec<usize>) = shrunk.map(Range::up_to).zip(0..).unzip();
        let reads = self.taps(source, &reach, 0);
        let written = self.output(&all, &ranges, local);
        let order = self.shuffled(all, 0.15);
        self.map(&order, &ranges, &reads, &written);
    }

    fn pooling(&mut self, source: &Array, local: bool) {
        let halved = source.shape.iter().map(|&size| Range::up_to(Size { halved: true, ..size }));
        let (ranges, all): (Vec<Range>, Vec<usize>) = halved.zip(0..).unzip();
        let mut reads = self.taps(source, &vec![1; all.len()], 0);
        reads.iter_mut().flat_map(|read| &mut read.indices).for_each(|index| index.scale = 2);
        let written = self.output(&all, &ranges, local);
        self.map(&all, &ranges, &reads, &written);
    }

    fn convolution(&mut self, source: &Array, local: bool) {
        let rank = source.shape.len();
        let outer =
            source.shape.iter().map(|size| Range::up_to(Size { less: size.less + 2, ..*size }));
        let ranges: Vec<Range> = outer.chain(vec![Range::up_to(Size::WINDOW); rank]).collect();
        let indices =
            (0..rank).map(|at| Index { added: Some(rank + at), ..Index::of(at) }).collect();
        let reads = [
            Use { array: source.clone(), indices },
            self.operand((rank..2 * rank).collect(), &ranges, 0.0),
        ];
        self.accumulate((0..rank).collect(), &ranges, &reads, local);
    }

    /// Sums over one dimension of `source`: a reduction, or, with a second operand, a product.
    fn product(&mut self, source: &Array, local: bool) {
        let mut ranges: Vec<Range> = source.shape.iter().map(|&size| Range::up_to(size)).collect();
        let mut kept: Vec<usize> = (0..ranges.len()).collect();
        let mut reads = vec![plain(source, &kept)];
        let mut shared = vec![kept.remove(self.random.random_range(0..ranges.len()))];
        if kept.is_empty() || ranges.len() < 3 && self.chance(0.55) {
            shared.push(ranges.len());
            kept.push(ranges.len());
            ranges.push(Range::up_to(self.size()));
        }
        if shared.len() > 1 || self.chance(0.6) {
            reads.push(self.operand(shared, &ranges, 0.7));
        }
        let kept = self.shuffled(kept, 0.3);
        if let [first, second] = kept[..]
            && ranges[first].end == ranges[second].end
            && self.chance(0.25)
        {
            ranges[second].from_counter = Some(first);
        }
        self.accumulate(kept, &ranges, &reads, local);
    }

    /// An accumulation into the `kept` counters, started within its nest, before it, or by the caller.
    fn accumulate(&mut self, kept: Vec<usize>, ranges: &[Range], reads: &[Use], local: bool) {
        let triangular = ranges.iter().any(|range| range.from_counter.is_some());
        let start = self.random.random_range(0..if local && !triangular { 2 } else { 3 });
        let sum = self.output(&kept, ranges, local && !triangular);
        let summed: Vec<usize> =
            (0..ranges.len()).filter(|counter| !kept.contains(counter)).collect();
        let reads = [reads, std::slice::from_ref(&sum)].concat();
        if start == 0 {
            self.text.open(&kept, ranges);
            self.text.statement(&[], &sum, &mut self.random);
            self.map(&summed, ranges, &reads, &sum);
            if self.chance(0.25) {
                self.text.statement(std::slice::from_ref(&sum), &sum, &mut self.random);
            }
            return self.text.close(kept.len());
        }
        if start == 1 {
            self.map(&kept, ranges, &[], &sum);
        }
        let order = self.shuffled([kept, summed].concat(), if triangular { 0.0 } else { 0.3 });
        self.map(&order, ranges, &reads, &sum);
    }

    /// Sweeps that update a few arrays from each other, inside a shared loop.
    fn time_loop(&mut self) {
        let shape: Vec<Size> = self.written[0].shape.iter().copied().take(2).collect();
        let fields: Vec<Array> = (0..self.random.random_range(2..=4))
            .map(|_| self.text.array(shape.clone(), false))
            .collect();
        let all: Vec<usize> = (0..shape.len()).collect();
        let time = shape.len();
        self.text.open(&[time], &vec![Range::up_to(Size::WINDOW); time + 1]);
        for (at, field) in fields.iter().enumerate() {
            let reach: Vec<i64> = all.iter().map(|_| self.random.random_range(0..=2)).collect();
            let interior = |(size, &reach): (&Size, &i64)| Range {
                first: reach.min(1),
                ..Range::up_to(Size { less: size.less + (reach - 1).max(0), ..*size })
            };
            let ranges: Vec<Range> = shape.iter().zip(&reach).map(interior).collect();
            let mut reads = self.taps(&fields[(at + fields.len() - 1) % fields.len()], &reach, -1);
            reads.extend(self.chance(0.5).then(|| plain(field, &all)));
            self.map(&all, &ranges, &reads, &plain(field, &all));
        }
        self.text.close(1);
    }
}
