//! The functions of `helpers.hpp`. Only those in use are printed, in this order.

use std::collections::BTreeSet;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Helper {
    FloorDiv,
    Mod,
    Extremes,
    Bitcast,
    FloatExtremes,
    RequireApart,
    FromBF16,
    FromF16,
    Narrow,
    ToF16,
    ToBF16,
    ToF32,
    Assert,
    OffStack,
    Tasks,
    Static,
    NarrowType,
}

pub const CPP_HELPERS: &str = include_str!("helpers.hpp");

pub type Helpers = BTreeSet<Helper>;

impl Helper {
    pub fn source(self) -> &'static str {
        CPP_HELPERS.split("\n\n").nth(self as usize).expect("one paragraph for each").trim_end()
    }
}

/// The statement that stops a simulation, with `message`, unless `condition` holds.
pub fn assertion(condition: &str, message: &str, helpers: &mut Helpers) -> String {
    helpers.insert(Helper::Assert);
    format!("nf_assert({condition}, {});", string_literal(message.as_bytes()))
}

pub fn string_literal(bytes: &[u8]) -> String {
    let mut text = String::from('"');
    for &byte in bytes {
        match byte {
            // A `?` could start a trigraph.
            b'"' | b'\\' | b'?' => text.extend(['\\', byte.into()]),
            b' '..=b'~' => text.push(byte.into()),
            // An octal escape ends after three digits.
            _ => {
                text.push('\\');
                text.extend([6, 3, 0].map(|shift| char::from(b'0' + (byte >> shift & 7))));
            }
        }
    }
    text + "\""
}
