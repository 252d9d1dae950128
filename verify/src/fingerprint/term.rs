//! A value in a proof: a fingerprint, and for an integer the interval that it lies in.
//!
//! The fingerprint of an integer stands for a whole number with no width. The value in the program is that
//! number modulo its type's range. So a truncation changes nothing, and nor does an extension of a number that
//! is known to fit: a program and its narrowed form have the same fingerprints.

use nestfuse_program::Type;

use super::Print;

/// Both ends belong to it. One with no numbers stands for no knowledge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    least: i64,
    most: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct Term {
    pub print: Print,
    /// It holds unless the value is poison. A constant needs none.
    pub span: Span,
}

impl Default for Span {
    fn default() -> Self {
        Self::UNBOUNDED
    }
}

impl Span {
    pub const UNBOUNDED: Self = Self { least: 1, most: 0 };

    #[inline(always)]
    pub fn new(least: i128, most: i128) -> Self {
        match (i64::try_from(least), i64::try_from(most)) {
            (Ok(least), Ok(most)) => Self { least, most },
            _ => Self::UNBOUNDED,
        }
    }

    /// The least that holds all of `numbers`.
    #[inline(always)]
    pub fn around(numbers: impl IntoIterator<Item = i128>) -> Self {
        let widen = |(least, most): (i128, i128), number| (least.min(number), most.max(number));
        let (least, most) = numbers.into_iter().fold((i128::MAX, i128::MIN), widen);
        Self::new(least, most)
    }

    /// Of a value about which only its type is known.
    #[inline(always)]
    pub fn of_type(of_type: &Type) -> Self {
        of_type.bits().filter(|_| !of_type.is_float()).map_or(Self::UNBOUNDED, Self::signed)
    }

    #[inline(always)]
    pub fn signed(width: u32) -> Self {
        Self { least: i64::MIN >> (64 - width), most: i64::MAX >> (64 - width) }
    }
}

impl From<Print> for Term {
    #[inline(always)]
    fn from(print: Print) -> Self {
        Self { print, span: Span::UNBOUNDED }
    }
}

impl Term {
    #[inline(always)]
    pub fn constant(bits: i64) -> Self {
        Print::constant(bits).into()
    }

    /// The least and the greatest number that it may be.
    #[inline(always)]
    pub fn ends(self) -> Option<[i128; 2]> {
        let Span { least, most } =
            self.print.as_constant().map_or(self.span, |bits| Span { least: bits, most: bits });
        (least <= most).then_some([least.into(), most.into()])
    }

    /// As a constant, if it can be only one number.
    #[inline(always)]
    pub fn settled(self) -> Self {
        if self.span.least == self.span.most { Self::constant(self.span.least) } else { self }
    }

    #[inline(always)]
    pub fn is_within(self, lowest: i128, end: i128) -> bool {
        self.ends().is_some_and(|[least, most]| lowest <= least && most < end)
    }

    #[inline(always)]
    pub fn fits_signed(self, width: u32) -> bool {
        self.is_within(-1 << (width - 1), 1 << (width - 1))
    }

    #[inline(always)]
    pub fn fits_unsigned(self, width: u32) -> bool {
        self.is_within(0, 1 << width)
    }

    /// The fingerprint of what a caller finds in a cell of this type.
    pub fn as_seen(self, of_type: &Type) -> Print {
        let width = of_type.bits().filter(|_| !of_type.is_float() && !self.print.has_unwritten());
        width.map_or(self, |width| self.signed(width)).print
    }

    /// The number that its low `width` bits are, with a sign.
    #[inline(always)]
    pub fn signed(self, width: u32) -> Self {
        if self.fits_signed(width) { self } else { self.wrapped(width) }
    }

    #[inline(never)]
    fn wrapped(self, width: u32) -> Self {
        let period = |number: i128| (number + (1 << (width - 1))) >> width;
        let print = match self.ends() {
            Some([least, most]) if period(least) == period(most) => {
                return self.shifted(-period(least) << width);
            }
            _ if self.fits_unsigned(width) => self.print.revealed(reading_key(width)),
            _ => reading_key(width).then(self.print),
        };
        Self { print, span: Span::signed(width) }
    }

    /// The number that its low `width` bits are, with no sign.
    #[inline(always)]
    pub fn unsigned(self, width: u32) -> Self {
        if self.fits_unsigned(width) {
            return self;
        }
        let signed = self.signed(width);
        match signed.ends() {
            Some([(0..), _]) => signed,
            Some([_, ..0]) if width < 64 => signed.shifted(1 << width),
            _ => {
                let span = Span::new(0, (1 << width) - 1);
                Self { print: signed.print.hidden(reading_key(width)), span }
            }
        }
    }

    /// With `offset` added. The sum has 64 bits or fewer.
    fn shifted(self, offset: i128) -> Self {
        match (self.print.as_constant(), self.ends()) {
            (Some(bits), _) => Self::constant((i128::from(bits) + offset) as i64),
            (None, ends) => Self {
                print: self.print.plus_number(offset),
                span: ends
                    .map_or(Span::UNBOUNDED, |ends| Span::around(ends.map(|end| end + offset))),
            },
        }
    }

    /// The first of `values` where `condition` holds: a `select`, or the join of a branch's arms.
    pub fn either(condition: Print, [then, otherwise]: [Self; 2]) -> Self {
        if then.print == otherwise.print && condition.is_defined() {
            return then;
        }
        let ends = then.ends().zip(otherwise.ends());
        Self {
            print: Print::constant(0x5e1ec7).then(condition).then(then.print).then(otherwise.print),
            span: ends
                .map_or(Span::UNBOUNDED, |(one, other)| Span::around(one.into_iter().chain(other))),
        }
    }
}

/// It takes the signed reading of `width` bits to the unsigned one, and back.
fn reading_key(width: u32) -> Print {
    Print::constant(0x5167ed).then(Print::constant(width.into()))
}
