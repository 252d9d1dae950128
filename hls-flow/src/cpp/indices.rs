//! Bounds, subscripts and conditions, each computed in the narrowest type that holds it.

use nestfuse_program::{Access, Atom, Condition, Expr, Extreme, Operator, Type};

use super::{Printer, index_type, numbers::Helper};
use crate::design::Role;

impl Printer<'_> {
    fn expr(&mut self, expr: &Expr) -> String {
        let wide = !self.design.ranges.is_narrow_expr(expr) && expr.as_value().is_none();
        let mut terms: Vec<(i64, String)> =
            expr.terms().iter().map(|(atom, factor)| (*factor, self.atom(atom, wide))).collect();
        terms.sort_by_key(|(factor, _)| *factor < 0);
        let mut text = String::new();
        for (factor, atom) in
            terms.into_iter().chain((expr.constant != 0).then(|| (expr.constant, String::new())))
        {
            text += match (text.is_empty(), factor < 0) {
                (true, true) => "-",
                (true, false) => "",
                (false, true) => " - ",
                (false, false) => " + ",
            };
            text += &match (factor.unsigned_abs(), atom.is_empty()) {
                (size, true) => size.to_string(),
                (1, false) => atom,
                (size, false) => format!("{size} * {atom}"),
            };
        }
        if text.is_empty() { "0".to_owned() } else { text }
    }

    fn atom(&mut self, atom: &Atom, wide: bool) -> String {
        let cast = if wide { "(int64_t)" } else { "" };
        let (operator, left, right) = match atom {
            Atom::Value(value) => return format!("{cast}{}", self.operand(*value).signed()),
            Atom::Binary(operator, left, right) => (operator, left, right),
        };
        let (a, b) = (self.expr(left), self.expr(right));
        let (helper, name, sign) = match operator {
            Operator::Mul => return format!("({cast}({a}) * ({b}))"),
            Operator::FloorDiv => (Helper::FloorDiv, "nf_floor_div", '/'),
            Operator::Mod => (Helper::Mod, "nf_mod", '%'),
        };
        if self.design.ranges.is_never_negative(left) {
            let grouped =
                |text: String| if text.contains(' ') { format!("({text})") } else { text };
            return format!("({cast}{} {sign} {})", grouped(a), grouped(b));
        }
        self.helpers.insert(helper);
        format!("{name}<{}>({a}, {b})", index_type(!wide))
    }

    pub(super) fn extreme(&mut self, extreme: Extreme, exprs: &[Expr]) -> String {
        let name = if extreme == Extreme::Least { "nf_min" } else { "nf_max" };
        let of_type = index_type(exprs.iter().all(|expr| self.design.ranges.is_narrow_expr(expr)));
        self.helpers.extend((exprs.len() > 1).then_some(Helper::Extremes));
        let texts = exprs.iter().map(|expr| self.expr(expr));
        texts.reduce(|all, next| format!("{name}<{of_type}>({all}, {next})")).unwrap_or_default()
    }

    pub(super) fn cell(&mut self, access: &Access) -> String {
        let array = &self.design.arrays[&access.array];
        let subscripts: String =
            access.subscripts.iter().map(|it| format!("[{}]", self.expr(it))).collect();
        format!(
            "{}{}",
            array.name,
            if subscripts.is_empty() && array.role != Role::Local { "[0]" } else { &subscripts }
        )
    }

    pub(super) fn condition(&mut self, Condition { expr, equality }: &Condition) -> String {
        let bare = expr.clone() - expr.constant;
        if let Some(flag) =
            bare.as_value().filter(|&it| self.design.function.values[it] == Type::Integer(1))
        {
            return self.names[&flag].clone();
        }
        let flipped = expr.terms().iter().all(|(_, factor)| *factor < 0);
        let sign = if *equality {
            "=="
        } else if flipped {
            "<="
        } else {
            ">="
        };
        let (left, right) = if flipped {
            (-bare, Expr::from(expr.constant))
        } else {
            (bare, -Expr::from(expr.constant))
        };
        format!("{} {sign} {}", self.expr(&left), self.expr(&right))
    }
}
