//! Discardable attributes, and their spelling in MLIR.

use std::{
    collections::BTreeMap,
    fmt::{self, Display, Formatter, Write},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Attribute {
    Unit,
    Number(i64),
    Text(String),
    List(Vec<Attribute>),
    Dictionary(Attributes),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Attributes(pub BTreeMap<&'static str, Attribute>);

impl Attributes {
    pub fn set(&mut self, name: &'static str, attribute: impl Into<Attribute>) {
        self.0.insert(name, attribute.into());
    }

    pub fn set_flag(&mut self, name: &'static str, is_set: bool) {
        if is_set {
            self.set(name, Attribute::Unit);
        }
    }

    /// Adds to the dictionary of that name.
    pub fn merge(&mut self, name: &'static str, entries: &Self) {
        if let Attribute::Dictionary(all) = self.0.entry(name).or_insert(Self::default().into()) {
            all.0.extend(entries.0.clone());
        }
    }

    /// Adds to the list of that name.
    pub fn append(&mut self, name: &'static str, attribute: impl Into<Attribute>) {
        if let Attribute::List(all) = self.0.entry(name).or_insert(Attribute::List(Vec::new())) {
            all.push(attribute.into());
        }
    }
}

impl From<i64> for Attribute {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl From<&str> for Attribute {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<Attributes> for Attribute {
    fn from(entries: Attributes) -> Self {
        Self::Dictionary(entries)
    }
}

impl<T: Into<Self>> FromIterator<T> for Attribute {
    fn from_iter<All: IntoIterator<Item = T>>(all: All) -> Self {
        Self::List(all.into_iter().map(Into::into).collect())
    }
}

impl Display for Attribute {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        match self {
            Self::Unit => out.write_str("unit"),
            Self::Number(number) => write!(out, "{number}"),
            Self::Text(text) => {
                out.write_char('"')?;
                for byte in text.bytes() {
                    match byte {
                        b' '..=b'~' if !b"\"\\".contains(&byte) => out.write_char(byte.into())?,
                        _ => write!(out, "\\{byte:02X}")?,
                    }
                }
                out.write_char('"')
            }
            Self::List(all) => {
                write!(out, "[{}]", all.iter().map(Self::to_string).collect::<Vec<_>>().join(", "))
            }
            Self::Dictionary(entries) => entries.fmt(out),
        }
    }
}

impl Display for Attributes {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let entries = self.0.iter().map(|(name, attribute)| format!("{name} = {attribute}"));
        write!(out, "{{{}}}", entries.collect::<Vec<_>>().join(", "))
    }
}
