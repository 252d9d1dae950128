//! Triangular products, factorisations and solvers, on floats.

use super::{
    draft::{Draft, Sum},
    expression::{Array, Operator},
    kernel::{Loop, loops},
};

impl Draft<'_> {
    /// Some of the steps that solve normal equations.
    pub fn solver(&mut self) {
        let steps = self.pick(&[0..1, 0..1, 0..2, 0..3, 1..2, 1..2, 1..3, 2..3, 2..3, 3..4]);
        let size = self.size(24, if steps.start == 2 { 800 } else { 300 });
        let matrix = self.input(&[size; 2]);
        for step in steps {
            match step {
                0 => self.symmetric_update(&matrix),
                1 if self.chance(0.5) => self.eliminate(&matrix),
                1 => self.factor_by_columns(&matrix),
                2 => self.substitute(&matrix),
                _ => self.triangular_product(&matrix),
            }
        }
    }

    /// An update of rank k to the lower triangle, from one matrix or two.
    fn symmetric_update(&mut self, matrix: &Array) {
        let size = matrix.shape[0];
        let depth = self.size_near(size);
        let left = self.input(&[size, depth]);
        let mut term = left.at("i, k") * left.at("j, k");
        if self.chance(0.3) {
            let right = self.input(&left.shape);
            term = left.at("i, k") * right.at("j, k") + right.at("i, k") * left.at("j, k");
        }
        let mut sum = Sum::new(matrix.cell("i, j"), term);
        if self.chance(0.6) {
            sum.start = Some(matrix.at("i, j") * self.factor());
        }
        self.kernel.open(&loops("i", &[size]));
        self.sums(&[Loop::between('j', "0", "i + 1", size)], &loops("k", &[depth]), &[sum]);
        self.kernel.close(1);
    }

    /// Gaussian elimination without pivots: each column updates all that is right of it and below.
    fn eliminate(&mut self, matrix: &Array) {
        let size = matrix.shape[0];
        let later = |counter| Loop::between(counter, "k + 1", &size.to_string(), size);
        self.kernel.open(&loops("k", &[size]));
        self.kernel.map(&[later('i')], &matrix.cell("i, k"), matrix.at("i, k") / matrix.at("k, k"));
        let updated = matrix.at("i, j") - matrix.at("i, k") * matrix.at("k, j");
        self.kernel.map(&[later('i'), later('j')], &matrix.cell("i, j"), updated);
        self.kernel.close(1);
    }

    /// Cholesky's factorisation: each column is finished from those left of it.
    fn factor_by_columns(&mut self, matrix: &Array) {
        let size = matrix.shape[0];
        let earlier = Loop::between('k', "0", "j", size);
        let less_products = |row: &str| {
            let term = matrix.at(&format!("{row}, k")) * matrix.at("j, k");
            Sum::onto(matrix.cell(&format!("{row}, j")), Operator::SUBTRACT, term)
        };
        self.kernel.open(&loops("j", &[size]));
        let finish = Some(Operator::ROOT.of([matrix.at("j, j")]));
        self.inner_sum(earlier.clone(), Sum { finish, ..less_products("j") });
        let pivot = self.kernel.named(matrix.at("j, j"));
        self.kernel.open(&[Loop::between('i', "j + 1", &size.to_string(), size)]);
        self.inner_sum(
            earlier,
            Sum { finish: Some(matrix.at("i, j") / pivot), ..less_products("i") },
        );
        self.kernel.close(2);
    }

    /// Forward substitution, for one right-hand side or many.
    fn substitute(&mut self, matrix: &Array) {
        let size = matrix.shape[0];
        let sides = self.chance(0.5).then(|| self.size(8, 200));
        let shape: Vec<i64> = [size].into_iter().chain(sides).collect();
        let row = |counter: &str| format!("{counter}{}", if sides.is_some() { ", j" } else { "" });
        let (given, solved) = (self.input(&shape), self.input(&shape));
        let sum = Sum {
            into: solved.cell(&row("i")),
            start: Some(given.at(&row("i"))),
            operator: Operator::SUBTRACT,
            term: matrix.at("i, k") * solved.at(&row("k")),
            finish: Some(solved.at(&row("i")) / matrix.at("i, i")),
        };
        self.kernel.open(&loops("i", &shape));
        self.sums(&loops("j", &shape[1..]), &[Loop::between('k', "0", "i", size)], &[sum]);
        self.kernel.close(1);
    }

    fn triangular_product(&mut self, matrix: &Array) {
        let size = matrix.shape[0];
        let width = self.size_near(size);
        let term = matrix.at("i, k") * self.input(&[size, width]).at("k, j");
        let sum = Sum::new(self.temporary(&[size, width]).cell("i, j"), term);
        self.kernel.open(&loops("i", &[size]));
        self.sums(&loops("j", &[width]), &[Loop::between('k', "0", "i + 1", size)], &[sum]);
        self.kernel.close(1);
    }
}
