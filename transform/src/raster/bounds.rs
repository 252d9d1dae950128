//! Bounds on an expression under affine conditions, by Fourier-Motzkin elimination.
//!
//! A quotient is a variable between two inequalities, and each row is rounded to the integers, which is
//! enough to tell even from odd. A row that is too wide, too large or one too many is dropped. So an answer
//! may allow more than the conditions do, and never less.

use nestfuse_program::{Atom, Condition, Expr, Operator, ValueId};

const WIDTH: usize = 16;
/// The columns of a row that stand for no atom.
const GOAL: usize = WIDTH - 2;
const CONSTANT: usize = WIDTH - 1;
const MAX_ROWS: usize = 128;

/// A sum that is not negative.
type Row = [i64; WIDTH];

#[derive(Default)]
struct System {
    atoms: Vec<Atom>,
    rows: Vec<Row>,
}

pub fn gcd(one: i64, other: i64) -> i64 {
    if other == 0 { one.abs() } else { gcd(other, one % other) }
}

fn unit(column: usize) -> Row {
    let mut row = [0; WIDTH];
    row[column] = 1;
    row
}

fn combined(one: &Row, times: i64, other: &Row, other_times: i64) -> Option<Row> {
    let mut sum = [0; WIDTH];
    for (column, entry) in sum.iter_mut().enumerate() {
        let wide = i128::from(one[column]) * i128::from(times)
            + i128::from(other[column]) * i128::from(other_times);
        *entry = (wide.unsigned_abs() < 1 << 60).then_some(wide as i64)?;
    }
    Some(sum)
}

impl System {
    fn of(conditions: &[Condition]) -> Self {
        let mut system = Self::default();
        for condition in conditions {
            let Some(row) = system.row(&condition.expr) else { continue };
            system.rows.push(row);
            system.rows.extend(condition.equality.then(|| row.map(|entry| -entry)));
        }
        system
    }

    /// With a goal that is at most `expr`.
    fn below(conditions: &[Condition], expr: &Expr) -> Self {
        let mut system = Self::of(conditions);
        let row = system.row(expr).and_then(|row| combined(&row, 1, &unit(GOAL), -1));
        system.rows.extend(row);
        system
    }

    fn row(&mut self, expr: &Expr) -> Option<Row> {
        let constant = combined(&[0; WIDTH], 0, &unit(CONSTANT), expr.constant)?;
        (expr.terms().iter())
            .try_fold(constant, |sum, (atom, factor)| combined(&sum, 1, &self.atom(atom)?, *factor))
    }

    fn atom(&mut self, atom: &Atom) -> Option<Row> {
        if let Some(column) = self.atoms.iter().position(|known| known == atom) {
            return Some(unit(column));
        }
        let Atom::Binary(operator @ (Operator::FloorDiv | Operator::Mod), left, right) = atom
        else {
            return self.variable(atom);
        };
        let divisor = right.as_constant().filter(|&divisor| divisor > 0)?;
        let dividend = self.row(left)?;
        if *operator == Operator::Mod {
            let quotient = Atom::Binary(Operator::FloorDiv, left.clone(), right.clone());
            return combined(&dividend, 1, &self.atom(&quotient)?, -divisor);
        }
        let quotient = self.variable(atom)?;
        let remainder = combined(&dividend, 1, &quotient, -divisor)?;
        self.rows.push(remainder);
        self.rows.extend(combined(&unit(CONSTANT), divisor - 1, &remainder, -1));
        Some(quotient)
    }

    fn variable(&mut self, atom: &Atom) -> Option<Row> {
        (self.atoms.len() < GOAL).then(|| {
            self.atoms.push(atom.clone());
            unit(self.atoms.len() - 1)
        })
    }

    /// Rounds the rows, and keeps the tightest of those that are parallel. `false` if one is false.
    fn tighten(&mut self) -> bool {
        let mut is_feasible = true;
        self.rows.retain_mut(|row| {
            let divisor = row[..CONSTANT].iter().fold(0, |common, &entry| gcd(common, entry));
            is_feasible &= divisor > 0 || row[CONSTANT] >= 0;
            if divisor > 1 {
                *row = row.map(|entry| entry.div_euclid(divisor));
            }
            divisor > 0
        });
        self.rows.sort_unstable();
        self.rows.dedup_by(|later, earlier| later[..CONSTANT] == earlier[..CONSTANT]);
        self.rows.truncate(MAX_ROWS);
        is_feasible
    }

    /// Eliminates the atoms that `goes` names, those first that lose nothing. `false` if there is no solution.
    fn project(&mut self, goes: impl Fn(&Atom) -> bool) -> bool {
        let mut columns: Vec<usize> =
            (0..self.atoms.len()).filter(|&column| goes(&self.atoms[column])).collect();
        while self.tighten() {
            let largest = |column: usize| self.rows.iter().map(|row| row[column].abs()).max();
            let Some(next) = (0..columns.len()).min_by_key(|&next| largest(columns[next])) else {
                return true;
            };
            let column = columns.remove(next);
            let bounding: Vec<Row> = self.rows.extract_if(.., |row| row[column] != 0).collect();
            for lower in bounding.iter().filter(|row| row[column] > 0) {
                let uppers = bounding.iter().filter(|row| row[column] < 0);
                self.rows.extend(
                    uppers.flat_map(|upper| combined(lower, -upper[column], upper, lower[column])),
                );
            }
        }
        false
    }

    /// What the rows that are left say the goal is at most.
    fn ceilings(&self) -> impl Iterator<Item = Expr> {
        self.rows.iter().filter(|row| row[GOAL] < 0).map(|row| {
            let terms = self.atoms.iter().zip(row).filter(|(_, factor)| **factor != 0);
            let terms = terms.map(|(atom, &factor)| Expr::from(atom.clone()) * factor);
            terms.fold(Expr::from(row[CONSTANT]), |sum, term| sum + term).floor_div(-row[GOAL])
        })
    }
}

pub fn is_feasible(conditions: &[Condition]) -> bool {
    System::of(conditions).project(|_| true)
}

/// `i64::MAX` if no bound is found, and `i64::MIN` if the conditions never hold.
pub fn greatest(conditions: &[Condition], expr: &Expr) -> i64 {
    let mut system = System::below(conditions, expr);
    if !system.project(|_| true) {
        return i64::MIN;
    }
    system.ceilings().map(|ceiling| ceiling.constant).min().unwrap_or(i64::MAX)
}

/// Upper bounds of `expr` that name none of `counters`.
pub fn ceilings(conditions: &[Condition], expr: &Expr, counters: &[ValueId]) -> Vec<Expr> {
    let mut system = System::below(conditions, expr);
    system.project(|atom| Expr::from(atom.clone()).mentions(|value| counters.contains(&value)));
    system.ceilings().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const X: ValueId = ValueId(0);
    const N: ValueId = ValueId(1);

    fn is_even(expr: Expr) -> Condition {
        Condition { expr: Expr::binary(Operator::Mod, expr, 2.into()), equality: true }
    }

    #[test]
    fn neighbours_are_not_both_even() {
        assert!(!is_feasible(&[is_even(X.into()), is_even(Expr::from(X) + 1)]));
        assert!(is_feasible(&[is_even(X.into()), is_even(Expr::from(X) + 2)]));
    }

    #[test]
    fn a_mirrored_index_is_near_its_counter_whatever_the_size() {
        let at_the_end = [Expr::from(N) - X - 1, Expr::from(X) + 2 - N];
        let at_the_end = at_the_end.map(Condition::at_least_zero);
        let mirrored = Expr::from(N) * 2 - 2 - (Expr::from(X) + 2);
        assert_eq!(greatest(&at_the_end, &(Expr::from(X) - mirrored.clone())), 2);
        assert_eq!(greatest(&at_the_end, &mirrored), i64::MAX);
        assert_eq!(ceilings(&at_the_end, &mirrored, &[X]), [Expr::from(N) - 2]);
    }
}
