//! Sets of a stage's instances, or of a frame's cells: unions of conjunctions of affine conditions.

use nestfuse_program::{Condition, Expr, inequalities};

use super::{
    Obstacle,
    bounds::{greatest, is_feasible},
};

/// Each option that fails can double the cases of what is left, since not all the empty ones are found.
const MAX_CASES: usize = 256;

/// It is empty only if it has no case. One that has may yet hold no point.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Region {
    pub cases: Vec<Vec<Condition>>,
}

/// The part of a region in which one option of several is the first that holds.
pub struct Share<T> {
    /// Those of the option's conditions that must be tested, once the earlier options have failed.
    pub conditions: Vec<Condition>,
    pub region: Region,
    pub option: T,
}

/// Conditions of which one holds wherever `condition` does not.
pub fn negations(condition: &Condition) -> impl Iterator<Item = Condition> {
    inequalities(std::slice::from_ref(condition)).map(|expr| Condition::at_least_zero(-expr - 1))
}

pub fn equal(one: Expr, other: impl Into<Expr>) -> Condition {
    Condition { expr: one - other.into(), equality: true }
}

pub fn between(expr: &Expr, least: i64, most: i64) -> [Condition; 2] {
    [expr.clone() - least, -expr.clone() + most].map(Condition::at_least_zero)
}

/// `None` if that leaves nothing.
fn narrowed(case: &[Condition], conditions: &[Condition]) -> Option<Vec<Condition>> {
    let mut all = case.to_vec();
    for condition in conditions {
        match condition.expr.as_constant() {
            Some(number) if !condition.holds_for(number) => return None,
            None if !all.contains(condition) => all.push(condition.clone()),
            _ => {}
        }
    }
    (all.len() == case.len() || is_feasible(&all)).then_some(all)
}

impl Region {
    pub fn of(conditions: &[Condition]) -> Self {
        Self { cases: narrowed(&[], conditions).into_iter().collect() }
    }

    pub fn is_empty(&self) -> bool {
        self.cases.is_empty()
    }

    /// Whether it has too many cases to be split any further.
    pub fn is_intricate(&self) -> bool {
        self.cases.len() > MAX_CASES
    }

    pub fn within(&self, conditions: &[Condition]) -> Self {
        Self { cases: self.cases.iter().filter_map(|case| narrowed(case, conditions)).collect() }
    }

    pub fn absorb(&mut self, other: Self) {
        for case in other.cases {
            self.cases.extend((!self.cases.contains(&case)).then_some(case));
        }
    }

    /// Where all of `conditions` hold, and where they do not.
    pub fn split(&self, conditions: &[Condition]) -> [Self; 2] {
        let [mut inside, mut outside] = [Self::default(), Self::default()];
        for case in &self.cases {
            let mut failing = Vec::new();
            let holding = conditions.iter().try_fold(case.clone(), |so_far, condition| {
                let count = failing.len();
                failing.extend(negations(condition).flat_map(|not| narrowed(&so_far, &[not])));
                match failing.len() > count {
                    true => narrowed(&so_far, std::slice::from_ref(condition)),
                    false => Some(so_far),
                }
            });
            outside.cases.extend(if holding.is_some() { failing } else { vec![case.clone()] });
            inside.cases.extend(holding);
        }
        [inside, outside]
    }

    pub fn implies(&self, condition: &Condition) -> bool {
        negations(condition).all(|not| self.within(&[not]).is_empty())
    }

    /// Those of `conditions` that may fail here.
    pub fn needed(&self, conditions: &[Condition]) -> Vec<Condition> {
        let mut needed = Vec::new();
        for condition in conditions {
            if !self.within(&needed).implies(condition) {
                needed.push(condition.clone());
            }
        }
        needed
    }

    /// The shares of the options that hold somewhere.
    pub fn share<T>(
        &self,
        options: impl IntoIterator<Item = (Vec<Condition>, T)>,
    ) -> Result<Vec<Share<T>>, Obstacle> {
        Ok(self.share_and_rest(options)?.0)
    }

    /// With what none of them takes.
    fn share_and_rest<T>(
        &self,
        options: impl IntoIterator<Item = (Vec<Condition>, T)>,
    ) -> Result<(Vec<Share<T>>, Self), Obstacle> {
        let mut shares = Vec::new();
        let mut rest = self.clone();
        for (conditions, option) in options {
            if rest.is_intricate() {
                return Err(Obstacle::Intricate);
            }
            let [region, outside] = rest.split(&conditions);
            if !region.is_empty() {
                let conditions =
                    if outside.is_empty() { Vec::new() } else { rest.needed(&conditions) };
                shares.push(Share { conditions, region, option });
            }
            rest = outside;
            if rest.is_empty() {
                break;
            }
        }
        Ok((shares, rest))
    }

    /// Whether that can be shown.
    pub fn is_within(&self, other: &Self) -> bool {
        let options = other.cases.iter().map(|case| (case.clone(), ()));
        self.share_and_rest(options).is_ok_and(|(_, rest)| rest.is_empty())
    }

    pub fn meets(&self, other: &Self) -> bool {
        other.cases.iter().any(|case| !self.within(case).is_empty())
    }

    /// `i64::MAX` if no bound is found.
    pub fn greatest(&self, expr: &Expr) -> i64 {
        let of_cases = || self.cases.iter().map(|case| greatest(case, expr)).max();
        expr.as_constant().or_else(of_cases).unwrap_or(i64::MIN)
    }

    /// The least and the greatest value of `expr`, if it has both.
    pub fn range(&self, expr: &Expr) -> Option<(i64, i64)> {
        let ends = [-expr.clone(), expr.clone()].map(|end| self.greatest(&end));
        let is_found = |end: &i64| ![i64::MIN, i64::MAX].contains(end);
        ends.iter().all(is_found).then(|| (-ends[0], ends[1]))
    }

    pub fn constant(&self, expr: &Expr) -> Option<i64> {
        self.range(expr).filter(|(least, most)| least == most).map(|(least, _)| least)
    }
}
