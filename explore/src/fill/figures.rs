//! Amounts as a network takes them: small, and alike at every size.

/// The logarithm of a size.
pub fn size(amount: f64) -> f32 {
    0.25 * (amount as f32).clamp(1.0, 1e12).ln()
}

/// The logarithm of a ratio, within about -2 and 2.
pub fn ratio(one: f64, other: f64) -> f32 {
    0.5 * ((one.max(1e-9) / other.max(1e-9)) as f32).clamp(0.01, 100.0).ln()
}

/// A ratio within -1 and 1, in which a few percent show.
pub fn closely(one: f64, other: f64) -> f32 {
    let gap = (one / other.max(1e-9) - 1.0).clamp(-1e3, 1e3) as f32;
    gap / (gap.abs() + 0.06)
}

pub fn flag(holds: bool) -> f32 {
    f32::from(holds)
}
