//! Matrix-vector products and their transposes, updates of low rank, and dot products.

use super::{
    draft::{Draft, Sum},
    expression::{Array, Operator},
    kernel::loops,
    pointwise::whole,
};

impl Draft<'_> {
    pub fn matrix_vector(&mut self) {
        if self.chance(0.08) {
            let length = self.size(100, 2000) * self.pick(&[8, 16, 32]);
            let vector = self.input(&[length]);
            return self.dot(&vector);
        }
        let rows = self.size(60, 1800);
        let columns = if self.chance(0.4) { rows } else { self.size_near(rows) };
        let mut matrix = self.input(&[rows, columns]);
        if self.chance(0.15) {
            self.low_rank_update(&matrix);
        }
        let mut current = self.input(&[columns]);
        for _ in 0..self.pick(&[1, 1, 2, 2, 2, 3, 4]) {
            let length = current.shape[0];
            current =
                if self.chance(0.2) { self.input(&[length]) } else { self.narrowed(&current) };
            if self.chance(0.25) {
                let rows = self.size_near(length);
                matrix = self.input(&[rows, length]);
            }
            let is_transposed =
                matrix.shape[0] == length && (matrix.shape[1] != length || self.chance(0.5));
            current = match self.percent() {
                0..15 if !is_transposed => self.both_ways(&matrix, &current),
                15..30 if !is_transposed => self.two_matrices(&matrix, &current),
                _ => self.applied(&matrix, &current, is_transposed),
            };
            current = match self.percent() {
                0..12 => self.bias(&current, 0),
                12..22 => self.activation(&current),
                22..32 => {
                    let other = self.input(&current.shape);
                    self.join(&current, &other)
                }
                _ => current,
            };
        }
        if self.chance(0.15) {
            self.dot(&current);
        }
    }

    fn applied(&mut self, matrix: &Array, vector: &Array, is_transposed: bool) -> Array {
        let length = matrix.shape[usize::from(is_transposed)];
        let weight = matrix.at(if is_transposed { "k, j" } else { "j, k" }).widened();
        let term = if self.chance(0.15) { self.factor() * weight } else { weight } * vector.at("k");
        let sum = match self.chance(0.25) {
            true => Sum::onto(
                self.kernel.argument(&[length], term.element()).cell("j"),
                Operator::ADD,
                term,
            ),
            false => Sum::new(self.temporary(&[length]).cell("j"), term),
        };
        let result = sum.into.array.clone();
        self.sums(&loops("j", &[length]), &loops("k", &vector.shape), &[sum]);
        result
    }

    /// One walk over the matrix sums its rows and its columns, with weights.
    fn both_ways(&mut self, matrix: &Array, vector: &Array) -> Array {
        let [rows, columns] = [0, 1].map(|at| self.temporary(&[matrix.shape[at]]));
        let other = self.input(&rows.shape);
        let zero = rows.element.constant(0.0);
        let weight = matrix.at("i, j").widened();
        self.kernel.map(&loops("j", &columns.shape), &columns.cell("j"), zero.clone());
        self.kernel.open(&loops("i", &rows.shape));
        self.kernel.store(&rows.cell("i"), zero);
        self.kernel.open(&loops("j", &columns.shape));
        self.kernel.store(&rows.cell("i"), rows.at("i") + weight.clone() * vector.at("j"));
        self.kernel.store(&columns.cell("j"), columns.at("j") + weight * other.at("i"));
        self.kernel.close(2);
        self.pick(&[rows, columns])
    }

    /// Two sums in one nest, over one vector.
    fn two_matrices(&mut self, matrix: &Array, vector: &Array) -> Array {
        let other = self.input(&matrix.shape);
        let sums = [matrix, &other].map(|matrix| {
            let into = self.temporary(&matrix.shape[..1]).cell("j");
            Sum::new(into, matrix.at("j, k").widened() * vector.at("k"))
        });
        self.sums(&loops("j", &matrix.shape), &loops("k", &vector.shape), &sums);
        self.join(&sums[0].into.array, &sums[1].into.array)
    }

    fn low_rank_update(&mut self, matrix: &Array) {
        let mut value = whole(matrix);
        for _ in 0..self.pick(&[1, 1, 2, 3]) {
            let [left, right] = [0, 1].map(|at| self.input(&[matrix.shape[at]]));
            value = value + left.at("i") * right.at("j");
        }
        self.kernel.map(&loops("ij", &matrix.shape), &matrix.cell("i, j"), value);
    }

    fn dot(&mut self, vector: &Array) {
        let other = if self.chance(0.7) { self.input(&vector.shape) } else { vector.clone() };
        let total = self.kernel.argument(&[1], self.element.wide());
        let sum = Sum::new(total.cell("0"), whole(vector).widened() * whole(&other));
        self.sums(&[], &loops("j", &vector.shape), &[sum]);
        if self.chance(0.3) {
            self.pointwise(vector, false, whole(&other) - total.at("0") * whole(vector));
        }
    }
}
