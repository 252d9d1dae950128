//! How many cells of a row pass between two tasks at once.

/// The FIFOs of one link.
const MAX_LANES: i64 = 64;

/// The lanes that are free, or else at least `wanted` if that can be; none across the `rows` dimension. The dimensions that the two ends
/// have `banks` in come first, since lanes there cost no more memories.
pub fn lanes(shape: &[i64], rows: usize, banks: [Vec<i64>; 2], wanted: i64) -> Vec<i64> {
    let mut order: Vec<usize> = (0..shape.len()).rev().filter(|&at| at != rows).collect();
    order.sort_by_key(|&at| -(banks[0][at] * banks[1][at]));
    let mut lanes = vec![1; shape.len()];
    for is_free in [true, false] {
        for &at in &order {
            let others = lanes.iter().product::<i64>() / lanes[at];
            let most = if is_free { banks[0][at].min(banks[1][at]) } else { shape[at] };
            // Other counts of banks take a division to address.
            let is_cheap = |own: &i64| is_free || own.count_ones() == 1 || *own == shape[at];
            let choices = lanes[at]..=most.min(MAX_LANES / others);
            let choices = choices.filter(|own| shape[at] % own == 0).filter(is_cheap);
            let enough = choices.clone().find(|own| own * others >= wanted && !is_free);
            lanes[at] = enough.or(choices.max()).unwrap_or(lanes[at]);
        }
    }
    lanes
}
