//! The types of stream ports, how cells lie in a beat, and how software passes an array through a stream.

use nestfuse_program::{Expr, Type};

use super::{include, term::Term};
use crate::design::{Element, Parameter, Signature, Stream, product};

/// What passes arrays through a design's streams: its testbench, or the function with the source's signature.
pub trait Software {
    /// A number that may name the sizes that are ports, as an operand.
    fn size(&mut self, size: &Expr) -> String;

    /// The statement that reports `fault` unless `condition` holds, if it checks such things.
    fn check(&self, condition: &str, fault: &str) -> Option<String>;
}

/// The headers and the helpers that the streams among the parameters need. Each starts a new line.
pub fn stream_definitions(signature: &Signature) -> String {
    let parameters = || signature.parameters.iter();
    let has_beats = parameters().any(|parameter| parameter.beat_bits().is_some());
    let has_video =
        parameters().any(|own| own.stream.as_ref().is_some_and(|own| own.line.is_some()));
    let headers = [
        (has_video, "ap_axi_sdata.h"),
        (has_beats, "ap_int.h"),
        (signature.has_streams(), "hls_stream.h"),
    ];
    let headers = headers.iter().filter(|(is_needed, _)| *is_needed).map(|(_, name)| include(name));
    let helpers = include_str!("beats.hpp").split("\n\n").zip([has_beats, has_video]);
    let helpers = helpers
        .filter(|(_, is_needed)| *is_needed)
        .map(|(text, _)| format!("\n\n{}", text.trim_end()));
    headers.chain(helpers).collect()
}

impl Element {
    /// The plain type in which a cell is moved in or out of a beat.
    pub fn in_beat(&self) -> Self {
        match self.is_class() || self.of_type.is_float() {
            true => Self::standard(&self.of_type),
            false => self.clone(),
        }
    }

    fn float_bits(&self) -> Option<&'static str> {
        match self.of_type {
            Type::F32 => Some("uint32_t"),
            Type::F64 => Some("uint64_t"),
            _ => None,
        }
    }

    /// The cell that starts at bit `low` of `beat`.
    pub fn unpacked(&self, beat: &str, low: &str) -> Term {
        let (plain, bits) = (self.in_beat(), format!("{beat}.get({low}, {})", self.bits()));
        match self.float_bits() {
            Some(word) => Term::primary(
                format!("nf_float_of<{}>(({word}){bits})", plain.name()),
                &self.of_type,
            ),
            None => plain.read(&format!("static_cast<{}>({bits})", plain.name()), true),
        }
    }

    /// The statement that puts `term` there.
    pub fn packing(&self, beat: &str, low: &str, term: &Term) -> String {
        let cell = match self.float_bits() {
            Some(word) => format!("nf_bits_of<{word}, {}>({})", self.in_beat().name(), term.text),
            None => term.text.clone(),
        };
        format!("{beat}.set({low}, {}, {cell});", self.bits())
    }
}

impl Stream {
    /// The statement that sends `beat` on the stream `name`.
    pub fn sending(&self, beat: &str, name: &str, software: &mut dyn Software) -> String {
        let line = self
            .line
            .clone()
            .map(|cells| format!(", {}", software.size(&cells.floor_div(self.rate))));
        format!("{beat}.write({name}{});", line.unwrap_or_default())
    }

    /// Where in its array the cell is that comes after `nf_at` others.
    fn address(&self, software: &mut dyn Software) -> String {
        if self.extents.get(1..) == self.shape.get(1..) {
            return "nf_at".to_owned();
        }
        let term = |(dimension, extent): (usize, &Expr)| {
            let [within, stride] = [&self.extents, &self.shape]
                .map(|sizes| software.size(&product(&sizes[dimension + 1..])));
            match within == "1" && stride == "1" {
                true => format!("nf_at % {}", software.size(extent)),
                false => format!("nf_at / {within} % {} * {stride}", software.size(extent)),
            }
        };
        self.extents.iter().enumerate().map(term).collect::<Vec<_>>().join(" + ")
    }
}

impl Parameter {
    pub fn stream_type(&self) -> Option<String> {
        let item = match (self.beat_bits(), &self.stream.as_ref()?.line) {
            (Some(bits), Some(_)) => format!("ap_axiu<{bits}, 1, 0, 0>"),
            (Some(bits), None) => format!("ap_uint<{bits}>"),
            (None, _) => self.type_name(),
        };
        Some(format!("hls::stream<{item}>"))
    }

    /// Of the variable in which a beat is filled or emptied.
    pub fn beat_type(&self) -> Option<String> {
        let kind = if self.stream.as_ref()?.line.is_some() { "nf_video_beat" } else { "nf_beat" };
        Some(format!("{kind}<{}>", self.beat_bits()?))
    }

    /// The bit of a cell at which a member starts.
    pub fn member_offset(&self, member: usize) -> i64 {
        self.fields[..member].iter().map(|field| field.element.bits()).sum()
    }

    /// The name of the stream that software passes for it.
    pub fn software_stream(&self) -> String {
        format!("nf_stream_{}", self.name)
    }

    /// For a stream that stands for the array `array`: the statements before the design's call, and after it.
    pub fn through_stream(&self, array: &str, software: &mut dyn Software) -> [Vec<String>; 2] {
        let (Some(stream), Some(of_type)) = (&self.stream, self.stream_type()) else {
            return Default::default();
        };
        let (name, beat) = (self.software_stream(), format!("nf_beat_{}", self.name));
        let mut before = vec![format!("{of_type} {name};")];
        before.extend(self.beat_type().map(|of_type| format!("{of_type} {beat};")));
        let qualifier = if stream.usage.is_written { "" } else { "const " };
        let cell =
            format!("(({qualifier}{} *){array})[{}]", self.type_name(), stream.address(software));
        let steps = match (self.beat_bits(), stream.usage.is_written) {
            (None, false) => vec![format!("{name}.write({cell});")],
            (None, true) => vec![format!("{cell} = {name}.read();")],
            (Some(_), false) => self.feeding(stream, &beat, &cell, software),
            (Some(_), true) => self.draining(stream, &beat, &cell, software),
        };
        let mut after = Vec::new();
        let lines = if stream.usage.is_written { &mut after } else { &mut before };
        lines.push(format!(
            "for (long nf_at = 0; nf_at < {}; nf_at++) {{",
            software.size(&product(&stream.extents))
        ));
        lines.extend(steps.iter().map(|step| format!("  {step}")));
        lines.push("}".to_owned());
        after.extend(
            software.check(&format!("{name}.empty()"), &format!("beats are left in {}", self.name)),
        );
        [before, after]
    }

    fn low_bit(&self, stream: &Stream, member: usize) -> String {
        match stream.rate {
            1 => self.member_offset(member).to_string(),
            rate => {
                format!("nf_at % {rate} * {} + {}", self.cell_bits(), self.member_offset(member))
            }
        }
    }

    fn feeding(
        &self,
        stream: &Stream,
        beat: &str,
        cell: &str,
        software: &mut dyn Software,
    ) -> Vec<String> {
        let members = self.fields.iter().enumerate().map(|(member, field)| {
            let term = field.element.read(&format!("{cell}{}", field.suffix()), true);
            field.element.packing(beat, &self.low_bit(stream, member), &term)
        });
        let sending = stream.sending(beat, &self.software_stream(), software);
        members.chain([at_lane(stream, stream.rate - 1, &sending)]).collect()
    }

    fn draining(
        &self,
        stream: &Stream,
        beat: &str,
        cell: &str,
        software: &mut dyn Software,
    ) -> Vec<String> {
        let name = self.software_stream();
        let receiving = match &stream.line {
            None => format!("{beat}.read({name});"),
            Some(line) => {
                let line = software.size(line);
                let marks = format!(
                    "nf_next.user == (nf_at == 0) && nf_next.last == ((nf_at + {}) % {line} == 0)",
                    stream.rate
                );
                let check =
                    software.check(&marks, &format!("a beat of {} has the wrong marks", self.name));
                let check = check.map(|statement| statement + " ").unwrap_or_default();
                format!(
                    "{{ const auto nf_next = {name}.read(); {check}{beat}.bits = nf_next.data; }}"
                )
            }
        };
        let members = self.fields.iter().enumerate().map(|(member, field)| {
            let term = field.element.unpacked(beat, &self.low_bit(stream, member));
            field.element.assignment(&format!("{cell}{}", field.suffix()), &term)
        });
        [at_lane(stream, 0, &receiving)].into_iter().chain(members).collect()
    }
}

fn at_lane(stream: &Stream, lane: i64, statement: &str) -> String {
    match stream.rate {
        1 => statement.to_owned(),
        rate => format!("if (nf_at % {rate} == {lane}) {statement}"),
    }
}
