//! Intervals of whole numbers, with arithmetic that does not wrap.

/// Both ends are included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub least: i128,
    pub greatest: i128,
}

impl Interval {
    pub const INDEX: Self = Self::signed(64);
    pub const NOT_NEGATIVE: Self = Self { least: 0, greatest: i128::MAX };

    pub const fn signed(bits: u32) -> Self {
        Self { least: -(1 << (bits - 1)), greatest: (1 << (bits - 1)) - 1 }
    }

    /// Of 64 bits, only the half that an `index` can hold.
    pub fn unsigned(bits: u32) -> Self {
        Self { least: 0, greatest: (1 << bits.min(63)) - 1 }
    }

    pub fn exactly(number: i64) -> Self {
        Self { least: number.into(), greatest: number.into() }
    }

    pub fn contains(self, other: Self) -> bool {
        self.least <= other.least && other.greatest <= self.greatest
    }

    pub fn plus(self, other: Self) -> Self {
        let least = self.least.saturating_add(other.least);
        Self { least, greatest: self.greatest.saturating_add(other.greatest) }
    }

    pub fn times(self, other: Self) -> Self {
        // Far enough out to fit no type, and near enough for sums to stay exact.
        const HUGE: i128 = 1 << 110;
        let ends = [self.least, self.greatest];
        let products =
            ends.map(|end| [other.least, other.greatest].map(|by| end.saturating_mul(by)));
        let corners = products.as_flattened().iter().copied();
        let least = corners.clone().fold(i128::MAX, i128::min);
        let greatest = corners.fold(i128::MIN, i128::max);
        let product = Self { least, greatest };
        let widest = Self { least: -HUGE, greatest: HUGE };
        if widest.contains(product) { product } else { widest }
    }

    pub fn negated(self) -> Self {
        Self { least: -self.greatest, greatest: -self.least }
    }

    /// The least interval that holds both.
    pub fn hull(self, other: Self) -> Self {
        Self { least: self.least.min(other.least), greatest: self.greatest.max(other.greatest) }
    }

    /// The bits of the narrowest signed type that holds it.
    pub fn signed_bits(self) -> u32 {
        let bits = |end: i128| i128::BITS + 1 - end.max(!end).leading_zeros();
        bits(self.least).max(bits(self.greatest))
    }

    /// The bits that hold it: with no sign, unless it has negative numbers.
    pub fn bits(self) -> u32 {
        (self.signed_bits() - u32::from(self.least >= 0)).max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sign_takes_a_bit_only_where_a_number_is_negative() {
        let bits = |least, greatest| {
            let interval = Interval { least, greatest };
            (interval.bits(), interval.signed_bits())
        };
        assert_eq!([bits(0, 0), bits(0, 255), bits(0, 256)], [(1, 1), (8, 9), (9, 10)]);
        assert_eq!([bits(-128, 127), bits(-129, 0), bits(-1, 128)], [(8, 8), (9, 9), (9, 9)]);
    }
}
