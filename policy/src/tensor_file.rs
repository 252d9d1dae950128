//! Matrices and one JSON header in a safetensors file: the container of weights and checkpoints.

use ndarray::Array2;
use safetensors::{Dtype, SafeTensorError, SafeTensors, tensor::TensorView};
use serde::{Serialize, de::DeserializeOwned};
use thiserror::Error;

use crate::Parameters;

/// safetensors keeps metadata in a hash map; with a single key the bytes are reproducible.
const HEADER_KEY: &str = "nestfuse";

#[derive(Debug, Error)]
pub enum FileError {
    #[error("not a complete safetensors file ({0})")]
    Container(#[from] SafeTensorError),
    #[error("its metadata has no `{HEADER_KEY}` entry")]
    NoHeader,
    #[error("its `{HEADER_KEY}` metadata is malformed ({0})")]
    Header(#[from] serde_json::Error),
    #[error("format version {found}, but this release reads up to version {supported}")]
    Version { found: u64, supported: u64 },
    #[error("tensor `{0}` is not a matrix of f32")]
    NotMatrix(String),
    #[error("tensor `{0}` holds a value that is not finite")]
    NotFinite(String),
}

#[derive(Serialize, serde::Deserialize)]
struct Versioned<Header> {
    version: u64,
    #[serde(flatten)]
    header: Header,
}

pub fn encode(
    version: u64,
    header: impl Serialize,
    parameters: &Parameters,
) -> Result<Vec<u8>, FileError> {
    let bytes: Vec<Vec<u8>> = (parameters.0.values())
        .map(|matrix| matrix.iter().flat_map(|value| value.to_le_bytes()).collect())
        .collect();
    let mut views = Vec::new();
    for ((name, matrix), bytes) in parameters.0.iter().zip(&bytes) {
        views.push((name, TensorView::new(Dtype::F32, matrix.shape().to_vec(), bytes)?));
    }
    let header = serde_json::to_string(&Versioned { version, header })?;
    Ok(safetensors::serialize(views, Some([(HEADER_KEY.to_owned(), header)].into()))?)
}

/// Of any version up to `supported`.
pub fn decode<Header: DeserializeOwned>(
    supported: u64,
    bytes: &[u8],
) -> Result<(Header, Parameters), FileError> {
    let (_, metadata) = SafeTensors::read_metadata(bytes)?;
    let entries = metadata.metadata().as_ref();
    let text = entries.and_then(|entries| entries.get(HEADER_KEY)).ok_or(FileError::NoHeader)?;
    let Versioned::<serde_json::Value> { version: found, header } = serde_json::from_str(text)?;
    if !(1..=supported).contains(&found) {
        return Err(FileError::Version { found, supported });
    }
    let mut tensors = SafeTensors::deserialize(bytes)?.tensors();
    tensors.sort_by(|left, right| left.0.cmp(&right.0));
    let mut parameters = Parameters::default();
    for (name, view) in tensors {
        let matrix = matrix_of(&view).ok_or_else(|| FileError::NotMatrix(name.clone()))?;
        if !matrix.iter().all(|value| value.is_finite()) {
            return Err(FileError::NotFinite(name));
        }
        parameters.0.insert(name, matrix);
    }
    Ok((serde_json::from_value(header)?, parameters))
}

fn matrix_of(view: &TensorView) -> Option<Array2<f32>> {
    let (Dtype::F32, &[rows, columns]) = (view.dtype(), view.shape()) else {
        return None;
    };
    let values = view.data().as_chunks().0.iter().map(|bytes| f32::from_le_bytes(*bytes));
    Array2::from_shape_vec((rows, columns), values.collect()).ok()
}
