//! The user's own data: the inputs of a testbench's first calls, and the outputs that they should give.

use std::{collections::BTreeSet, fs::File, io::Read, path::Path, sync::Arc};

use nestfuse_program::FloatFormat;
use nestfuse_verify::{Number, Quality};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use super::{
    TOLERANCE_ULPS,
    expected::ends,
    recipe::{Format, Recipe},
    subject::{Feed, Trial},
};
use crate::design::{HlsDesign, Role, Unsupported, written_arrays};

/// Each is written into the testbench.
const MAX_BYTES: u64 = 256 << 20;
const MAX_CALLS: usize = 4096;
/// NumPy writes 128 for an array of numbers.
const MAX_HEADER_BYTES: u64 = 1024;
const NPY_MAGIC: &[u8] = b"\x93NUMPY";

/// Each is `PORT=FILE`, or `PORT=NUMBER` for a port of one cell.
#[derive(Clone, Debug, Default)]
pub struct Vectors {
    pub inputs: Vec<String>,
    pub expected: Vec<String>,
}

/// One call on the user's data.
pub struct GivenCall {
    /// One for each port.
    pub recipes: Vec<Recipe>,
    /// What some ports must hold after it.
    expected: Vec<(usize, Vector)>,
    number: usize,
}

/// The cells of one port in each call, or in all alike. Each cell is little-endian, with its spare bits 0.
#[derive(Clone)]
struct Vector {
    flag: String,
    calls: Arc<[Arc<[u8]>]>,
}

impl Vector {
    fn in_call(&self, number: usize) -> &Arc<[u8]> {
        &self.calls[number % self.calls.len()]
    }

    fn refusal(&self, cause: String) -> Unsupported {
        Unsupported { location: self.flag.clone(), cause }
    }
}

impl Vectors {
    pub fn calls(&self, design: &HlsDesign, feeds: &[Feed]) -> Result<Vec<GivenCall>, Unsupported> {
        let inputs = read_all("--input", &self.inputs, feeds)?;
        let expected = read_all("--expect", &self.expected, feeds)?;
        let all = || inputs.iter().chain(&expected).map(|(_, vector)| vector);
        let Some(longest) = all().max_by_key(|vector| vector.calls.len()) else {
            return Ok(Vec::new());
        };
        let count = longest.calls.len();
        if let Some(odd) = all().find(|vector| ![1, count].contains(&vector.calls.len())) {
            return Err(odd.refusal(format!(
                "it has {} calls, but {} has {count}",
                odd.calls.len(),
                longest.flag
            )));
        }
        let input =
            |port: usize| inputs.iter().find(|(own, _)| *own == port).map(|(_, vector)| vector);
        let missing = pure_inputs(design).filter(|&port| input(port).is_none());
        let missing: Vec<String> =
            missing.map(|port| format!("--input {}=...", feeds[port].array.name)).collect();
        if !missing.is_empty() {
            return Err(longest
                .refusal(format!("the function has further inputs; give {}", missing.join(" "))));
        }
        let call = |number: usize| {
            let recipe = |port: usize| Recipe {
                given: input(port).map(|vector| vector.in_call(number).clone()),
                ..Recipe::default()
            };
            GivenCall {
                recipes: (0..feeds.len()).map(recipe).collect(),
                expected: expected.clone(),
                number,
            }
        };
        Ok((0..count).map(call).collect())
    }
}

/// The positions of the ports that the design reads and never writes. Any other starts as zeros.
fn pure_inputs(design: &HlsDesign) -> impl Iterator<Item = usize> {
    let written = written_arrays(&design.function.blocks[0].nodes);
    let mut read = BTreeSet::new();
    design.function.walk(&mut |node| node.for_each_use(&mut |value| _ = read.insert(value)));
    let ports = design.function.arguments().iter().enumerate();
    ports
        .filter(move |(_, port)| read.contains(port) && !written.contains(port))
        .map(|(position, _)| position)
}

impl GivenCall {
    /// Fails unless the source's own results are those that the user expects.
    pub fn check(&self, feeds: &[Feed], trial: &Trial) -> Result<(), Unsupported> {
        for (port, vector) in &self.expected {
            let format = feeds[*port].layout.format;
            let wanted = format.words(vector.in_call(self.number));
            let cells = trial.cells(*port, &feeds[*port]);
            let mut pairs = cells.iter().copied().zip(wanted).enumerate();
            if let Some((position, (found, wanted))) =
                pairs.find(|(_, (found, wanted))| !matches(*found, *wanted, format))
            {
                let [found, wanted] = [found.bits as u64, wanted].map(|word| shown(word, format));
                return Err(vector.refusal(format!(
                    "after call {}, the source leaves {found} in cell {position} of {}, and not {wanted}",
                    self.number + 1,
                    feeds[*port].array.name
                )));
            }
        }
        Ok(())
    }
}

fn matches(found: Number, wanted: u64, format: Format) -> bool {
    let distance = format.word(found).abs_diff(format.word(format.number(wanted)));
    match found.quality {
        Quality::Undefined => true,
        _ if let Some(float) = format.float.filter(|_| found.radius > 0.0) => {
            let [least, greatest] = ends(found, format, true).map(|end| float.decode(end));
            (least..=greatest).contains(&float.decode(wanted))
        }
        Quality::Approximate if format.bits == 16 && format.is_float() => distance <= 1,
        Quality::Approximate if format.is_float() => distance <= TOLERANCE_ULPS.into(),
        _ => distance == 0,
    }
}

fn shown(word: u64, format: Format) -> String {
    let word = word & format.mask();
    match format.float {
        Some(FloatFormat::F64) => format!("{:?}", f64::from_bits(word)),
        Some(float) => format!("{:?}", float.decode(word) as f32),
        None => format!("{} ({word:#x})", format.number(word).bits),
    }
}

fn read_all(
    flag: &str,
    values: &[String],
    feeds: &[Feed],
) -> Result<Vec<(usize, Vector)>, Unsupported> {
    let mut vectors: Vec<(usize, Vector)> = Vec::new();
    for value in values {
        let flag = format!("{flag} {value}");
        let refuse = |cause: String| Unsupported { location: flag.clone(), cause };
        let (name, data) =
            value.split_once('=').ok_or_else(|| refuse("expected PORT=FILE".to_owned()))?;
        let port = find_port(name, feeds).map_err(refuse)?;
        if vectors.iter().any(|(other, _)| *other == port) {
            return Err(refuse(format!("{} is given twice", feeds[port].array.name)));
        }
        let calls = read(data, &feeds[port]).map_err(refuse)?.into();
        vectors.push((port, Vector { flag, calls }));
    }
    Ok(vectors)
}

/// By its name, or by its position among the arguments.
fn find_port(name: &str, feeds: &[Feed]) -> Result<usize, String> {
    let name = name.trim_start_matches('%');
    let role = name.trim_start_matches("arg").parse().ok().map(Role::Argument);
    let by_name = feeds.iter().position(|feed| feed.array.name == name);
    by_name
        .or_else(|| feeds.iter().position(|feed| Some(&feed.array.role) == role.as_ref()))
        .ok_or_else(|| {
            let names: Vec<&str> = feeds.iter().map(|feed| feed.array.name.as_str()).collect();
            format!("there is no such port; the ports are {}", names.join(", "))
        })
}

/// The bytes of each call.
fn read(data: &str, feed: &Feed) -> Result<Vec<Arc<[u8]>>, String> {
    let format = feed.layout.format;
    let bytes = match number(data, format).filter(|_| feed.layout.cells == 1) {
        Some(word) => word?.to_le_bytes()[..format.bytes()].to_vec(),
        None => read_file(Path::new(data), feed)?,
    };
    let in_a_call = feed.layout.cells * format.bytes();
    if bytes.is_empty() || !bytes.len().is_multiple_of(in_a_call) {
        return Err(format!(
            "it has {} bytes, but {} takes {in_a_call} for each call: {} cells of {}",
            bytes.len(),
            feed.array.name,
            feed.layout.cells,
            numpy_type(format)
        ));
    } else if bytes.len() / in_a_call > MAX_CALLS {
        return Err(format!(
            "it has {} calls, and the limit is {MAX_CALLS}",
            bytes.len() / in_a_call
        ));
    }
    let mut cut = Vec::with_capacity(bytes.len());
    for (position, word) in format.words(&bytes).enumerate() {
        let stored = Format { bits: 8 * format.bytes() as u32, ..format };
        if word > format.mask() && stored.number(word) != format.number(word) {
            return Err(format!(
                "cell {position} is {}, which does not fit {} bits",
                shown(word, stored),
                format.bits
            ));
        }
        cut.extend(&(word & format.mask()).to_le_bytes()[..format.bytes()]);
    }
    Ok(cut.chunks(in_a_call).map(Arc::from).collect())
}

/// `None` if `text` is no number, and so names a file.
fn number(text: &str, format: Format) -> Option<Result<u64, String>> {
    let real: f64 = text.parse().ok()?;
    let range = -i128::from(format.sign())..=i128::from(format.mask());
    Some(match (format.float, text.parse::<i128>()) {
        (Some(FloatFormat::F32), _) => Ok(text.parse::<f32>().ok()?.to_bits().into()),
        (Some(_), _) => Ok(format.encode(real)),
        (None, Ok(whole)) if range.contains(&whole) => Ok(whole as u64 & format.mask()),
        (None, _) => Err(format!("{text} is no integer of {} bits", format.bits)),
    })
}

fn read_file(path: &Path, feed: &Feed) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| format!("cannot read {}: {error}", path.display()))? as u64 > MAX_BYTES
    {
        return Err(format!("it is larger than {} megabytes", MAX_BYTES >> 20));
    }
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("npz") => {
            Err("it is an archive; save each array by itself, with numpy.save".to_owned())
        }
        Some("npy") => from_npy(&bytes, feed),
        _ if bytes.starts_with(NPY_MAGIC) => from_npy(&bytes, feed),
        _ => Ok(bytes),
    }
}

/// The cells in row-major order, little-endian.
fn from_npy(mut bytes: &[u8], feed: &Feed) -> Result<Vec<u8>, String> {
    let header = NpyHeader::from_reader((&mut bytes).take(MAX_HEADER_BYTES))
        .map_err(|error| format!("it is not a NumPy file: {error}"))?;
    let (format, size) = (feed.layout.format, feed.layout.format.bytes());
    let is_big_endian = match header.dtype() {
        DType::Plain(plain)
            if plain.size_field() == size as u64 && suits(plain.type_char(), format) =>
        {
            plain.endianness() == Endianness::Big
        }
        other => {
            let wanted = numpy_type(format);
            return Err(format!(
                "its type is {}, but {} takes {wanted}",
                other.descr(),
                feed.array.name
            ));
        }
    };
    check_shape(header.shape(), feed)?;
    let cells = header.shape().iter().try_fold(1u64, |cells, &side| cells.checked_mul(side));
    if cells.and_then(|cells| cells.checked_mul(size as u64)) != Some(bytes.len() as u64) {
        return Err(format!(
            "it is damaged: {} bytes of data do not make the shape {}",
            bytes.len(),
            tuple(header.shape())
        ));
    }
    let mut ordered = Vec::with_capacity(bytes.len());
    for cell in 0..bytes.len() / size {
        let stored = if header.order() == Order::C { cell } else { stored_position(cell, &header) };
        let first = ordered.len();
        ordered.extend(&bytes[stored * size..][..size]);
        if is_big_endian {
            ordered[first..].reverse();
        }
    }
    Ok(ordered)
}

/// Where the file keeps the cell that is at `row_major` in C's order.
fn stored_position(mut row_major: usize, header: &NpyHeader) -> usize {
    let mut position = 0;
    for (&side, &stride) in header.shape().iter().zip(header.strides()).rev() {
        position += row_major % side as usize * stride as usize;
        row_major /= side as usize;
    }
    position
}

/// MLIR's integers have no sign, and NumPy has no `bf16`.
fn suits(kind: TypeChar, format: Format) -> bool {
    match format.float {
        Some(FloatFormat::BF16) => matches!(kind, TypeChar::Uint | TypeChar::RawData),
        Some(_) => kind == TypeChar::Float,
        None => matches!(kind, TypeChar::Int | TypeChar::Uint | TypeChar::Bool),
    }
}

fn numpy_type(format: Format) -> String {
    match (format.float, 8 * format.bytes()) {
        (Some(FloatFormat::BF16), _) => "bfloat16, or its bits as uint16".to_owned(),
        (Some(_), bits) => format!("float{bits}"),
        (None, _) if format.bits == 1 => "bool".to_owned(),
        (None, bits) => format!("int{bits} or uint{bits}"),
    }
}

/// The port's own shape, perhaps after a number of calls. A flat port takes any shape with its cells.
fn check_shape(found: &[u64], feed: &Feed) -> Result<(), String> {
    let own: Vec<u64> = feed.shape.iter().map(|side| side.unsigned_abs()).collect();
    let cells = found.iter().fold(1u64, |cells, &side| cells.saturating_mul(side));
    let is_flattened = own.len() == 1 && cells == own[0];
    if found == own || found.get(1..) == Some(&own) || is_flattened {
        return Ok(());
    }
    let several: String = own.iter().map(|side| format!(", {side}")).collect();
    Err(format!(
        "its shape is {}, but {} takes {}, or (CALLS{several}) for several calls",
        tuple(found),
        feed.array.name,
        tuple(&own)
    ))
}

fn tuple(shape: &[u64]) -> String {
    format!("({})", shape.iter().map(u64::to_string).collect::<Vec<_>>().join(", "))
}
