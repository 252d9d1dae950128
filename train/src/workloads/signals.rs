//! Stencil pipelines, stencils in time loops, and filters.

use super::{
    draft::{Draft, Sum},
    expression::{Array, Expression, Operator},
    kernel::{Loop, loops},
    pointwise::{counters, whole},
};

/// The loops over all cells of `array` that are `border` or more from its edge.
fn interior(array: &Array, border: i64) -> Vec<Loop> {
    let all = counters(array.shape.len()).chars().filter(char::is_ascii_alphabetic);
    all.zip(&array.shape)
        .map(|(counter, size)| Loop::range(counter, border, size - border))
        .collect()
}

fn neighbour(array: &Array, offsets: &[i64]) -> Expression {
    let all = counters(array.shape.len()).split(", ");
    let subscripts: Vec<String> =
        all.zip(offsets).map(|(counter, offset)| format!("{counter} + {offset}")).collect();
    array.at(&subscripts.join(", ")).widened()
}

impl Draft<'_> {
    pub fn stencil_pipeline(&mut self) {
        let rows = self.size(40, 1000);
        let columns = self.size_near(rows);
        let source = self.input(&[rows, columns]);
        let mut current = source.clone();
        for _ in 0..self.pick(&[1, 2, 2, 3, 3, 4]) {
            current = match self.percent() {
                0..15 => {
                    let [across, down] = [(); 2].map(|()| self.stencil(&current, 1, false));
                    let magnitude = |array| Operator::MAGNITUDE.of([whole(array)]);
                    self.pointwise(&across, false, magnitude(&across) + magnitude(&down))
                }
                15..35 => self.correlation(&current),
                35..45 => self.activation(&current),
                _ => {
                    let reach = self.pick(&[1, 1, 1, 2]);
                    let keeps_size = self.chance(0.5);
                    self.stencil(&current, reach, keeps_size)
                }
            };
        }
        if current.shape == source.shape && self.chance(0.5) {
            self.join(&current, &source);
        }
    }

    /// Sweeps that update one to three fields from each other.
    pub fn time_stepping(&mut self) {
        let rank = self.pick(&[1, 2, 2, 2, 3]);
        let side = self.size([200, 30, 12][rank - 1], [2000, 400, 64][rank - 1]);
        let count = self.pick(&[1, 2, 2, 2, 3]);
        let fields: Vec<Array> = (0..count).map(|_| self.input(&vec![side; rank])).collect();
        let steps = self.size(8, 100);
        self.kernel.open(&loops("t", &[steps]));
        for (at, field) in fields.iter().enumerate() {
            let mut value = self.taps(&fields[(at + 1) % count], 1, 0);
            if count > 1 && self.chance(0.3) {
                value = whole(field) - value;
            }
            self.kernel.map(&interior(field, 1), &field.cell(counters(rank)), value);
        }
        self.kernel.close(1);
    }

    /// FIR filters in series, on one channel or several, some with decimation.
    pub fn filters(&mut self) {
        let channels = self.chance(0.3).then(|| self.pick(&[2, 4, 8, 12]));
        let channel = if channels.is_some() { "i, " } else { "" };
        let shape = |length: i64| channels.into_iter().chain([length]).collect::<Vec<_>>();
        let stages: Vec<(i64, i64)> = (0..self.pick(&[1, 1, 2, 2, 3]))
            .map(|_| (self.size(8, 128), self.pick(&[1, 1, 1, 2, 2, 3, 4])))
            .collect();
        let last = self.size(200, 2000);
        let mut length =
            stages.iter().rfold(last, |length, (taps, stride)| (length - 1) * stride + taps);
        let mut current = self.input(&shape(length));
        for (taps, stride) in stages {
            current = self.narrowed(&current);
            length = (length - taps) / stride + 1;
            let weights = match !self.element.is_float() && self.chance(0.5) {
                true => self.kernel.table(&[taps], self.element, -100..=100),
                false => self.input(&[taps]),
            };
            let tap = if self.chance(0.5) { "k".to_owned() } else { format!("{} - k", taps - 1) };
            let sample = current.at(&format!("{channel}j * {stride} + {tap}")).widened();
            current = self.temporary(&shape(length));
            let all = counters(current.shape.len());
            let sum = Sum::new(current.cell(all), sample * weights.at("k"));
            self.sums(&loops(all, &current.shape), &loops("k", &[taps]), &[sum]);
        }
        if self.chance(0.3) {
            self.pointwise(&current, true, whole(&current) * whole(&current));
        }
    }

    /// A weighted sum over a star, a box or a line around the point, moved by `centre`.
    fn taps(&mut self, source: &Array, reach: i64, centre: i64) -> Expression {
        let rank = source.shape.len();
        let mut offsets = vec![Vec::new()];
        for _ in 0..rank {
            let longer =
                |start: Vec<i64>| (-reach..=reach).map(move |last| [&start[..], &[last]].concat());
            offsets = offsets.into_iter().flat_map(longer).collect();
        }
        let moved = |offset: &[i64]| offset.iter().filter(|&&step| step != 0).count();
        match (self.percent(), self.pick(&[0, rank - 1])) {
            (0..35, _) if offsets.len() < 10 => {}
            (0..55, along) if centre > 0 => {
                offsets.retain(|offset| moved(offset) == moved(&offset[along..=along]))
            }
            _ => offsets.retain(|offset| moved(offset) < 2),
        }
        let element = source.element.wide();
        let is_weighted = self.chance(0.5);
        let terms = offsets.iter().map(|offset| {
            let tap =
                neighbour(source, &offset.iter().map(|step| step + centre).collect::<Vec<_>>());
            if is_weighted {
                tap * element.constant(self.pick(&[-1.0, 2.0, 3.0, 5.0]))
            } else {
                tap
            }
        });
        terms.reduce(|total, term| total + term).expect("the centre is a tap").scaled_down(3)
    }

    /// The result is smaller than `source`, or has a border of zeros or of the source's cells.
    fn stencil(&mut self, source: &Array, reach: i64, keeps_size: bool) -> Array {
        let less = if keeps_size { 0 } else { 2 * reach };
        let result = self
            .kernel
            .temporary(&[source.shape[0] - less, source.shape[1] - less], source.element);
        let border = reach - less / 2;
        if keeps_size {
            let outside = self.pick(&[whole(source), source.element.constant(0.0)]);
            self.kernel.map(&interior(&result, 0), &result.cell("i, j"), outside);
        }
        let value = self.taps(source, reach, less / 2);
        self.kernel.map(&interior(&result, border), &result.cell("i, j"), value);
        result
    }

    /// A stencil whose window is two loops over an array of weights.
    fn correlation(&mut self, source: &Array) -> Array {
        let window = self.pick(&[3, 3, 5, 7]);
        let result = self.temporary(&[source.shape[0] - window + 1, source.shape[1] - window + 1]);
        let term = source.at("i + r, j + s").widened() * self.input(&[window; 2]).at("r, s");
        let sum = Sum::new(result.cell("i, j"), term);
        self.sums(&interior(&result, 0), &loops("rs", &[window; 2]), &[sum]);
        self.narrowed(&result)
    }
}
