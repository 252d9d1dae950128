//! A fingerprint: 125 bits that stand for an expression of the inputs, and three tags.
//!
//! A constant is its own bits. An integer sum, difference or multiple is that of its operands'
//! fingerprints, so that two linear forms agree however they were grouped. Any other operation that is
//! associative and commutes is a sum in a prime field, seen through a permutation of its own. All else is a
//! hash of the operation and its operands.
//!
//! If the hash acts as a random function, two linear forms that differ in 64 bits differ here by some
//! random number times a factor that has at most 63 trailing zeros. That is 0 in 125 bits with a chance
//! of at most 2⁻⁶², and no other collision is as likely.

use std::hash::{DefaultHasher, Hash, Hasher};

/// It is no constant.
const SYMBOLIC: u128 = 1;
/// Memory that was never written has gone into it.
const UNWRITTEN: u128 = 2;
/// On some data it is poison.
const POISON: u128 = 4;
const TAGS: u128 = 7;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Print(u128);

/// A bijection in which each bit moves all the others. The factors are odd, and otherwise random.
#[inline(always)]
fn scramble(bits: u128, factor: u128) -> u128 {
    (bits ^ bits >> 64).wrapping_mul(factor)
}

#[inline(always)]
fn mix(one: u128, other: u128) -> u128 {
    let first = scramble(one, 0x9e6c_63d0_676a_9a99_d1b5_4a32_d192_ed03);
    let second = scramble(first.wrapping_add(other), 0xaef1_7502_108e_f2d9_db4f_0b91_75ae_2165);
    let third = scramble(second, 0xf135_7aea_2e62_a9c5_8cb9_2ba7_2f3d_8dd7);
    third ^ third >> 64
}

/// The greatest number of 125 bits, and the greatest prime.
const FULL: u128 = u128::MAX >> 3;
const PRIME: u128 = FULL - 8;
/// The factors of a permutation's rounds, and their inverses.
const FACTORS: [u128; 3] = [
    0x1e6c_63d0_676a_9a99_d1b5_4a32_d192_ed03,
    0x0ef1_7502_108e_f2d9_db4f_0b91_75ae_2165,
    0x1135_7aea_2e62_a9c5_8cb9_2ba7_2f3d_8dd7,
];
const INVERSES: [u128; 3] = [inverse(FACTORS[0]), inverse(FACTORS[1]), inverse(FACTORS[2])];

/// Each of Newton's steps doubles the bits that are right.
const fn inverse(odd: u128) -> u128 {
    let mut inverse = odd;
    while odd.wrapping_mul(inverse) != 1 {
        inverse = inverse.wrapping_mul(2u128.wrapping_sub(odd.wrapping_mul(inverse)));
    }
    inverse
}

/// On 125 bits it is its own inverse.
#[inline(always)]
fn fold(bits: u128) -> u128 {
    bits ^ bits >> 63
}

#[inline(always)]
fn field_sum(one: u128, other: u128) -> u128 {
    let sum = one + other;
    if sum >= PRIME { (sum - PRIME) & FULL } else { sum }
}

/// Times 2⁶⁴ + 1. In the field, 2¹²⁵ is 9.
fn field_multiple(bits: u128) -> u128 {
    field_sum(field_sum((bits >> 61) * 9, bits << 64 & FULL), bits)
}

impl Print {
    /// What a cell holds before it is written.
    pub const BLANK: Self = Self(0x5bd1_e995_27d4_eb2f_1656_67b1_9e37_79b0 | SYMBOLIC | UNWRITTEN);
    /// What is poison on all data.
    pub const POISONED: Self = Self(0x2545_f491_4f6c_dd1d_27bb_2ee6_87b0_b0f8 | SYMBOLIC | POISON);
    pub const ZERO: Self = Self(0);

    #[inline(always)]
    pub fn constant(bits: i64) -> Self {
        Self((i128::from(bits) << 3) as u128)
    }

    /// An input, or the key of an operation.
    pub fn named(name: impl Hash) -> Self {
        let [high, low] = [0u8, 1].map(|half| {
            let mut hasher = DefaultHasher::new();
            (half, &name).hash(&mut hasher);
            u128::from(hasher.finish())
        });
        Self((high << 64 | low) & !TAGS | SYMBOLIC)
    }

    #[inline(always)]
    pub fn as_constant(self) -> Option<i64> {
        (self.0 & TAGS == 0).then_some((self.0 >> 3) as i64)
    }

    /// Whether it is a proper number on all data.
    #[inline(always)]
    pub fn is_defined(self) -> bool {
        self.0 & (UNWRITTEN | POISON) == 0
    }

    pub fn has_unwritten(self) -> bool {
        self.0 & UNWRITTEN != 0
    }

    pub fn may_be_poison(self) -> bool {
        self.0 & POISON != 0
    }

    pub fn tagged(self, unwritten: bool, poison: bool) -> Self {
        Self(
            self.0 & !TAGS
                | SYMBOLIC
                | (u128::from(unwritten) * UNWRITTEN)
                | (u128::from(poison) * POISON),
        )
    }

    #[inline(always)]
    fn with_tags(bits: u128, tags: u128) -> Self {
        Self(bits & !TAGS | tags & TAGS | SYMBOLIC)
    }

    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        Self::with_tags((self.0 & !TAGS).wrapping_add(other.0 & !TAGS), self.0 | other.0)
    }

    #[inline(always)]
    pub fn times(self, factor: i64) -> Self {
        Self::with_tags((self.0 & !TAGS).wrapping_mul(i128::from(factor) as u128), self.0)
    }

    pub fn plus_number(self, number: i128) -> Self {
        Self::with_tags((self.0 & !TAGS).wrapping_add((number << 3) as u128), self.0)
    }

    /// Its image under the permutation that `key` names.
    #[inline(always)]
    pub fn hidden(self, key: Self) -> Self {
        let round = |bits: u128, factor| fold(bits ^ key.0 >> 3).wrapping_mul(factor) & FULL;
        Self::with_tags(fold(FACTORS.into_iter().fold(self.0 >> 3, round)) << 3, self.0)
    }

    /// What has this image under the permutation that `key` names.
    #[inline(always)]
    pub fn revealed(self, key: Self) -> Self {
        let round = |bits: u128, factor| fold(bits.wrapping_mul(factor) & FULL) ^ key.0 >> 3;
        Self::with_tags(INVERSES.into_iter().rfold(fold(self.0 >> 3), round) << 3, self.0)
    }

    /// The result of the operation that has this key, which is associative and commutes. It depends only on
    /// how often each operand has gone into it.
    #[inline(always)]
    pub fn joined(self, first: Self, second: Self) -> Self {
        let sum = field_sum(first.revealed(self).0 >> 3, second.revealed(self).0 >> 3);
        Self::with_tags(sum << 3, self.0 | first.0 | second.0).hidden(self)
    }

    /// As [`Self::joined`], for a minimum or a maximum that is known to reach `bound`. Each operand comes with
    /// its own bound, and a constant is only that. So it depends on no constant but the farthest, and on that
    /// only if no other operand is sure to reach it.
    pub fn bounded(self, operands: [(Self, i64); 2], bound: i64) -> Self {
        let mark = |bound: i64| (self.then(Self::constant(bound)).0 >> 3) % PRIME;
        let unknown = operands.into_iter().filter(|(operand, _)| operand.as_constant().is_none());
        let sum = unknown.fold(mark(bound), |sum, (operand, own)| {
            field_sum(field_sum(sum, PRIME - mark(own)), operand.revealed(self).0 >> 3)
        });
        Self::with_tags(sum << 3, self.0 | operands[0].0.0 | operands[1].0.0).hidden(self)
    }

    /// What a difference joins to the sum that has this key. It spreads over the terms of `operand`, and cancels none.
    pub fn negated(self, operand: Self) -> Self {
        let multiple = field_multiple(field_multiple(operand.revealed(self).0 >> 3));
        Self::with_tags(multiple << 3, self.0 | operand.0).hidden(self)
    }

    /// The result of applying the operation that has this key to `operand`, so many `times` over.
    #[inline(always)]
    pub fn repeated(self, operand: Self, times: u32) -> Self {
        let sum = field_sum(operand.revealed(self).0 >> 3, times.into());
        Self::with_tags(sum << 3, self.0 | operand.0).hidden(self)
    }

    /// The hash of the two, in this order.
    #[inline(always)]
    pub fn then(self, other: Self) -> Self {
        Self::with_tags(mix(self.0, other.0), self.0 | other.0)
    }

    /// The result of the operation that has this key.
    #[inline(always)]
    pub fn applied(self, first: Self, second: Self) -> Self {
        Self::with_tags(mix(self.0 ^ first.0, second.0), self.0 | first.0 | second.0)
    }
}
