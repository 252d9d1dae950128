//! How a number goes into a variable or a cell of a given C++ type, and how it comes out.

use nestfuse_program::Type;

use super::{
    numbers::type_name,
    term::{Integer, Term, is_within},
};
use crate::design::{Element, Representation, storage_bits};

impl Element {
    pub fn name(&self) -> String {
        match &self.spelling {
            Some(spelling) => spelling.clone(),
            None if self.is_unsigned() => self.held().to_string(),
            None => type_name(&self.of_type),
        }
    }

    /// With only its own bits in synthesis, if those are fewer than a standard type has.
    pub fn narrowed(&self) -> Option<Self> {
        let (Integer { bits, is_unsigned }, held) = (self.reading(), self.held());
        let sign = if is_unsigned { "u" } else { "" };
        (bits < held.bits).then(|| Self {
            of_type: self.of_type.clone(),
            spelling: Some(format!("nf_narrow_type(ap_{sign}int<{bits}>, {held})")),
            representation: Representation::Narrow { is_unsigned },
        })
    }

    fn held(&self) -> Integer {
        match self.of_type {
            Type::Integer(1) => Integer::unsigned(1),
            _ => Integer { bits: storage_bits(&self.of_type), is_unsigned: self.is_unsigned() },
        }
    }

    /// The numbers that its own bits can be.
    fn reading(&self) -> Integer {
        Integer { bits: self.of_type.bits().unwrap_or(64), ..self.held() }
    }

    /// What the variable or the cell `place` holds. In a port, the bits above its width may be anything.
    pub fn read(&self, place: &str, is_port: bool) -> Term {
        let (held, own) = (self.held(), self.reading().range());
        let standard = if held.bits == 1 { "bool".to_owned() } else { held.to_string() };
        let converted = |text: String| {
            Term::primary(text, &self.of_type).prefixed(&format!("({standard})"), &self.of_type)
        };
        match self.representation {
            Representation::Character
            | Representation::Narrow { .. }
            | Representation::ApInt
            | Representation::ApUint => converted(place.to_owned()).holding(held, own),
            Representation::ApFixed => {
                converted(format!("{place}.range().to_uint64()")).holding(held, own)
            }
            _ => Term::primary(place, &self.of_type)
                .holding(held, if is_port { held.range() } else { own }),
        }
    }

    /// `term` as an initial value.
    pub fn value(&self, term: &Term) -> Term {
        let held = self.held();
        // A class cuts what it is given to its own width.
        if self.of_type.is_float() || held.bits == 1 || self.is_class() {
            return term.clone();
        }
        // C++ changes the sign by itself. A loss of bits is spelled out.
        let keeps_bits =
            self.reading() == held && term.held.bits <= held.bits && term.constant().is_none();
        let fits = is_within(term.range, self.reading().range());
        if keeps_bits || fits { term.clone() } else { term.reading(held.is_unsigned) }
    }

    pub fn assignment(&self, place: &str, term: &Term) -> String {
        let is_plain = self.reading() == self.held() && self.held().bits > 1 && !self.is_class();
        match (self.representation, term.update_of(place)) {
            (Representation::ApFixed, _) => format!("{place}.range() = {};", self.value(term).text),
            (_, Some(update)) if is_plain => format!("{place} {update};"),
            _ => format!("{place} = {};", self.value(term).text),
        }
    }
}
