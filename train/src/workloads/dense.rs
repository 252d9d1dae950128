//! Chains of matrix products, perceptrons, and attention.

use super::{
    draft::{Draft, Sum},
    expression::{Array, Expression},
    kernel::{Loop, loops},
    pointwise::{counters, whole},
};

fn columns(matrix: &Array) -> i64 {
    matrix.shape[matrix.shape.len() - 1]
}

/// The cell of a matrix, or of a batch of them, at two of its counters.
fn entry(matrix: &Array, subscripts: &str) -> Expression {
    matrix.at(&format!("{}{subscripts}", if matrix.shape.len() == 3 { "b, " } else { "" }))
}

impl Draft<'_> {
    /// Products of inputs and of earlier products, with little between them.
    pub fn matrix_chain(&mut self) {
        let mut current = self.first_matrix();
        let mut earlier = vec![current.clone()];
        for _ in 0..self.pick(&[1, 1, 2, 2, 2, 3, 3, 4]) {
            current = self.narrowed(&current);
            let width = self.size_near(columns(&current));
            current = match self.percent() {
                0..25 => {
                    let depth = self.size_near(width);
                    let left = self.input(&[columns(&current), depth]);
                    let right = self.linear(&left, width);
                    let right = self.narrowed(&right);
                    self.product(&current, width, right.at("k, j"))
                }
                25..33 if current.shape.len() == 2 => self.gram(&current),
                33..40 if current.shape.len() == 2 => {
                    let turned = self.transposed(&current);
                    self.linear(&turned, width)
                }
                40..50 if current.shape.len() == 3 => {
                    let right = self.input(&[current.shape[0], columns(&current), width]);
                    self.product(&current, width, entry(&right, "k, j"))
                }
                _ => self.linear(&current, width),
            };
            if self.chance(0.2) {
                let other = self.pick(&earlier);
                let other = match other.shape[..other.shape.len() - 1]
                    == current.shape[..current.shape.len() - 1]
                {
                    true => self.linear(&other, columns(&current)),
                    false => self.input(&current.shape),
                };
                current = self.join(&current, &other);
            }
            earlier.push(current.clone());
        }
    }

    pub fn perceptron(&mut self) {
        let mut current = self.first_matrix();
        let layers = self.pick(&[1, 2, 2, 2, 3, 3, 4]);
        for layer in 1..=layers {
            current = self.narrowed(&current);
            if self.chance(0.25) {
                current = self.feed_forward(&current);
                continue;
            }
            let width = self.size_near(columns(&current));
            current = self.biased_linear(&current, width);
            if layer < layers || self.chance(0.4) {
                current = self.activation(&current);
            } else if self.element.is_float() && self.chance(0.2) {
                self.softmax(&current);
            }
        }
    }

    pub fn attention(&mut self) {
        let (tokens, heads) = (self.size(16, 256), self.pick(&[1, 1, 2, 3, 4, 4, 6, 8, 12]));
        let depth = self.size(8, 96);
        let width = heads * depth;
        let source = self.input(&[tokens, width]);
        let context = if self.chance(0.2) { self.size_near(tokens) } else { tokens };
        let memory = if context == tokens { source.clone() } else { self.input(&[context, width]) };
        let (is_projected, has_bias) = (self.chance(0.75), self.chance(0.35));
        let [queries, keys, values] = [&source, &memory, &memory].map(|from| match is_projected {
            true if has_bias => self.biased_linear(from, width),
            true => self.linear(from, width),
            false => self.input(&from.shape),
        });
        let of_heads = |shape: [i64; 2]| [&[heads][..usize::from(heads > 1)], &shape].concat();
        let feature = |counter: char| match heads {
            1 => counter.to_string(),
            _ => format!("b * {depth} + {counter}"),
        };
        let mut scores = self.temporary(&of_heads([tokens, context]));
        let all = counters(scores.shape.len());
        let [query, key] = [(&queries, 'i'), (&keys, 'j')]
            .map(|(matrix, row)| matrix.at(&format!("{row}, {}", feature('k'))));
        let mut sum = Sum::new(scores.cell(all), query * key);
        let scaled = whole(&scores) * self.element.constant((depth as f64).sqrt().recip());
        let is_scaled_inside = self.chance(0.5);
        sum.finish = is_scaled_inside.then(|| scaled.clone());
        self.sums(&loops(all, &scores.shape), &loops("k", &[depth]), &[sum]);
        if !is_scaled_inside {
            scores = self.pointwise(&scores, true, scaled);
        }
        let shares = self.softmax(&scores);
        let mixed = self.temporary(&[tokens, width]);
        let term = entry(&shares, "i, k") * values.at(&format!("k, {}", feature('j')));
        let sum = Sum::new(mixed.cell(&format!("i, {}", feature('j'))), term);
        self.sums(&loops(all, &of_heads([tokens, depth])), &loops("k", &[context]), &[sum]);
        if is_projected && self.chance(0.75) {
            self.after_attention(&mixed, &source);
        }
    }

    fn after_attention(&mut self, mixed: &Array, source: &Array) {
        let mut current = self.biased_linear(mixed, columns(source));
        if self.chance(0.4) {
            current = self.join(&current, source);
        }
        if self.chance(0.15) {
            self.feed_forward(&current);
        }
    }

    fn first_matrix(&mut self) -> Array {
        let rows = self.size(12, 480);
        let width = if self.chance(0.7) { self.size_near(rows) } else { self.size(16, 1000) };
        let batch = self.chance(0.12).then(|| self.pick(&[2, 3, 4, 8, 10, 16]));
        self.input(&batch.into_iter().chain([rows, width]).collect::<Vec<_>>())
    }

    /// Widens, activates, perhaps gates, narrows again, and adds the source.
    fn feed_forward(&mut self, source: &Array) -> Array {
        let is_normalised = self.element.is_float() && self.chance(0.3);
        let normal = if is_normalised { self.normalised(source) } else { source.clone() };
        let width = columns(source) * self.pick(&[1, 2, 2, 3, 4]);
        let hidden = self.biased_linear(&normal, width);
        let mut hidden = self.activation(&hidden);
        if self.chance(0.25) {
            let gate = self.linear(&normal, width);
            hidden = self.pointwise(&hidden, true, whole(&hidden) * whole(&gate));
        }
        let hidden = self.narrowed(&hidden);
        let result = self.biased_linear(&hidden, columns(source));
        if self.chance(0.7) { self.join(&result, source) } else { result }
    }

    fn biased_linear(&mut self, source: &Array, width: i64) -> Array {
        let weight = self.weight(columns(source), width);
        let (result, mut sum) = self.product_sum(source, width, weight);
        let is_apart = self.chance(0.5);
        if !is_apart {
            let bias = self.kernel.argument(&[width], result.element).at("j");
            match self.chance(0.6) {
                true => sum.start = Some(bias),
                false => sum.finish = Some(whole(&result) + bias),
            }
        }
        self.take_product(&result, columns(source), sum);
        if is_apart { self.bias(&result, result.shape.len() - 1) } else { result }
    }

    /// The cell at `k, j` of a new input, in either layout.
    fn weight(&mut self, rows: i64, columns: i64) -> Expression {
        match self.chance(0.3) {
            true => self.input(&[columns, rows]).at("j, k"),
            false => self.input(&[rows, columns]).at("k, j"),
        }
    }

    fn linear(&mut self, source: &Array, width: i64) -> Array {
        let weight = self.weight(columns(source), width);
        self.product(source, width, weight)
    }

    /// `left` times the matrix whose cell at `k, j` is `right`; sometimes scaled, or an update.
    fn product(&mut self, left: &Array, width: i64, right: Expression) -> Array {
        let (mut result, mut sum) = self.product_sum(left, width, right.clone());
        if self.chance(0.15) {
            sum.term = self.factor() * entry(left, "i, k") * right;
        }
        if self.chance(0.15) {
            result = self.kernel.argument(&result.shape, result.element);
            sum.into.array = result.clone();
            sum.start = self.chance(0.7).then(|| whole(&result) * self.factor());
        }
        self.take_product(&result, columns(left), sum);
        result
    }

    fn product_sum(&mut self, left: &Array, width: i64, right: Expression) -> (Array, Sum) {
        let result = self.temporary(&[&left.shape[..left.shape.len() - 1], &[width]].concat());
        let into = result.cell(counters(result.shape.len()));
        (result, Sum::new(into, entry(left, "i, k").widened() * right))
    }

    fn take_product(&mut self, result: &Array, depth: i64, sum: Sum) {
        let kept = loops(counters(result.shape.len()), &result.shape);
        self.sums(&kept, &[Loop::over('k', depth)], &[sum]);
    }

    /// A matrix times its own transpose, from either side.
    fn gram(&mut self, source: &Array) -> Array {
        if self.chance(0.5) {
            return self.product(source, source.shape[0], source.at("j, k"));
        }
        let result = self.temporary(&[columns(source); 2]);
        let sum = Sum::new(result.cell("i, j"), source.at("k, i").widened() * source.at("k, j"));
        self.take_product(&result, source.shape[0], sum);
        result
    }

    fn transposed(&mut self, source: &Array) -> Array {
        let result = self.kernel.temporary(&[source.shape[1], source.shape[0]], source.element);
        self.kernel.map(&loops("ij", &source.shape), &result.cell("j, i"), whole(source));
        result
    }
}
