//! Weights files, and those that are embedded.

use std::sync::LazyLock;

use nestfuse_explore::fill::{DesignGuide, Head, Question};
use nestfuse_target::{Objective, Setting, TargetName};
use serde::{Deserialize, Serialize};
use thiserror::Error;

use crate::{
    Layout, Parameters,
    design::{DesignNetwork, DesignSizes},
    moves::{MoveNetwork, MoveSizes},
    order::{OrderNetwork, OrderSizes},
    tensor_file::{self, FileError},
};

/// It covers the features too: weights mean nothing without the inputs that they were trained on. Version 1
/// has neither `design` nor `streaming`, and is otherwise the same.
const VERSION: u64 = 2;

#[derive(Serialize, Deserialize)]
struct Header {
    #[serde(skip_serializing_if = "Option::is_none")]
    order: Option<OrderSizes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    moves: Option<MoveSizes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    design: Option<DesignSizes>,
    #[serde(skip_serializing_if = "Option::is_none")]
    streaming: Option<DesignSizes>,
}

#[derive(Debug, Error)]
pub enum WeightsError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error("it holds no network")]
    Empty,
    #[error("the order network's heads do not divide its embedding")]
    Heads,
    #[error("tensor `{0}` is missing")]
    Missing(String),
    #[error("tensor `{name}` has shape {found:?}, but the network needs {needed:?}")]
    Shape { name: String, found: (usize, usize), needed: (usize, usize) },
    #[error("tensor `{0}` belongs to no network")]
    Unknown(String),
}

/// The contents of one file: any of the networks.
#[derive(Clone, Debug, Default)]
pub struct Weights {
    pub order: Option<OrderNetwork>,
    pub moves: Option<MoveNetwork>,
    pub design: Option<DesignNetwork>,
    pub streaming: Option<DesignNetwork>,
}

#[derive(Clone, Debug)]
pub struct Networks {
    pub order: OrderNetwork,
    pub moves: MoveNetwork,
    pub design: DesignNetwork,
    pub streaming: DesignNetwork,
}

impl DesignGuide for Networks {
    fn answer(&self, question: &Question) -> Vec<f32> {
        if question.head == Head::Streaming { &self.streaming } else { &self.design }
            .answer(question)
    }
}

impl Weights {
    pub fn decode(bytes: &[u8]) -> Result<Self, WeightsError> {
        let (Header { order, moves, design, streaming }, mut all) =
            tensor_file::decode(VERSION, bytes)?;
        let mut weights = Self::default();
        if let Some(sizes) = order {
            if !sizes.is_consistent() {
                return Err(WeightsError::Heads);
            }
            weights.order =
                Some(OrderNetwork { sizes, parameters: take(&mut all, sizes.layout())? });
        }
        if let Some(sizes) = moves {
            weights.moves =
                Some(MoveNetwork { sizes, parameters: take(&mut all, sizes.layout())? });
        }
        let mut network = |sizes: DesignSizes, heads: &[Head]| {
            take(&mut all, sizes.layout(heads)).map(|own| DesignNetwork::new(sizes, heads, own))
        };
        weights.design = design.map(|sizes| network(sizes, &Head::TILING)).transpose()?;
        weights.streaming =
            streaming.map(|sizes| network(sizes, &[Head::Streaming])).transpose()?;
        match all.0.into_keys().next() {
            _ if order.is_none() && moves.is_none() && design.or(streaming).is_none() => {
                Err(WeightsError::Empty)
            }
            Some(name) => Err(WeightsError::Unknown(name)),
            None => Ok(weights),
        }
    }

    pub fn encode(&self) -> Result<Vec<u8>, FileError> {
        let order = self.order.as_ref();
        let moves = self.moves.as_ref();
        let (design, streaming) = (self.design.as_ref(), self.streaming.as_ref());
        let parts = order
            .map(|network| &network.parameters)
            .into_iter()
            .chain(moves.map(|network| &network.parameters))
            .chain(design.into_iter().chain(streaming).map(DesignNetwork::parameters));
        let all = Parameters(parts.flat_map(|part| part.0.clone()).collect());
        let header = Header {
            order: order.map(|network| network.sizes),
            moves: moves.map(|network| network.sizes),
            design: design.map(|network| network.sizes),
            streaming: streaming.map(|network| network.sizes),
        };
        tensor_file::encode(VERSION, header, &all)
    }
}

fn take(all: &mut Parameters, layout: Layout) -> Result<Parameters, WeightsError> {
    let taken = layout.0.into_iter().map(|(name, needed)| match all.0.remove(&name) {
        Some(matrix) if matrix.dim() == needed => Ok((name, matrix)),
        Some(matrix) => Err(WeightsError::Shape { name, found: matrix.dim(), needed }),
        None => Err(WeightsError::Missing(name)),
    });
    Ok(Parameters(taken.collect::<Result<_, _>>()?))
}

impl Networks {
    pub fn embedded() -> Self {
        static EMBEDDED: LazyLock<Networks> = LazyLock::new(|| {
            let read =
                |bytes: &[u8]| Weights::decode(bytes).expect("a test reads the embedded weights");
            let order = read(include_bytes!("../weights/order.safetensors")).order;
            let moves = read(include_bytes!("../weights/moves.safetensors")).moves;
            let design = read(include_bytes!("../weights/design.safetensors")).design;
            let streaming = read(include_bytes!("../weights/streaming.safetensors")).streaming;
            let ((order, moves), (design, streaming)) =
                order.zip(moves).zip(design.zip(streaming)).expect("each file holds its network");
            Networks { order, moves, design, streaming }
        });
        EMBEDDED.clone()
    }

    /// Those that the pass uses. For an HLS target's cycles, the order network is one that was trained
    /// further on the estimate; all else keeps the one that was trained on equation 6.
    pub fn for_setting(setting: Setting) -> Self {
        static HARDWARE: LazyLock<Weights> = LazyLock::new(|| {
            Weights::decode(include_bytes!("../weights/hardware-order.safetensors"))
                .expect("a test reads the embedded weights")
        });
        let is_hardware =
            setting.objective == Objective::Latency && setting.target != TargetName::Cpu;
        if is_hardware { Self::embedded().with(HARDWARE.clone()) } else { Self::embedded() }
    }

    /// Replaces the networks that `weights` holds.
    pub fn with(self, weights: Weights) -> Self {
        Self {
            order: weights.order.unwrap_or(self.order),
            moves: weights.moves.unwrap_or(self.moves),
            design: weights.design.unwrap_or(self.design),
            streaming: weights.streaming.unwrap_or(self.streaming),
        }
    }

    /// The same networks as they are before any training.
    pub fn untrained(mut self, seed: u64) -> Self {
        self.order.parameters = self.order.sizes.layout().initialise(seed);
        self.moves.parameters = self.moves.sizes.layout().initialise(seed);
        Self {
            design: self.design.untrained(seed),
            streaming: self.streaming.untrained(seed),
            ..self
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(spoil: impl FnOnce(&mut Parameters)) -> String {
        let mut moves = Networks::embedded().moves;
        spoil(&mut moves.parameters);
        let bytes = Weights { moves: Some(moves), ..Weights::default() }.encode().unwrap();
        Weights::decode(&bytes).unwrap_err().to_string()
    }

    #[test]
    fn the_whole_policy_survives_one_file_of_under_2_megabytes() {
        let Networks { order, moves, design, streaming } = Networks::embedded();
        let all = Weights {
            order: Some(order.clone()),
            moves: Some(moves.clone()),
            design: Some(design.clone()),
            streaming: Some(streaming.clone()),
        };
        let bytes = all.encode().unwrap();
        let read = Weights::decode(&bytes).unwrap();
        assert_eq!(read.order.unwrap().parameters, order.parameters);
        assert_eq!(read.moves.unwrap().parameters, moves.parameters);
        assert_eq!(read.design.unwrap().parameters(), design.parameters());
        assert_eq!(read.streaming.unwrap().parameters(), streaming.parameters());
        assert!(bytes.len() < 2_000_000);
    }

    #[test]
    fn weights_of_version_1_replace_only_their_own_head() {
        let stored =
            Weights::decode(include_bytes!("../../fixtures/formats/weights-1.safetensors"))
                .unwrap();
        let (embedded, moves) = (Networks::embedded(), stored.moves.clone().unwrap());
        let networks = embedded.clone().with(stored);
        assert!(
            networks.moves.parameters == moves.parameters
                && moves.parameters != embedded.moves.parameters
        );
        assert_eq!(networks.design.parameters(), embedded.design.parameters());
    }

    #[test]
    fn a_spoilt_tensor_is_named() {
        let name = "moves.score.bias";
        let expect = |cause: &str, spoil: &dyn Fn(&mut Parameters)| {
            let message = refusal(spoil);
            assert!(message.contains(name) && message.contains(cause), "{message}");
        };
        expect("not finite", &|all| all.0.get_mut(name).unwrap().fill(f32::NAN));
        expect("missing", &|all| drop(all.0.remove(name)));
        expect("shape (2, 2)", &|all| {
            drop(all.0.insert(name.into(), ndarray::Array2::zeros((2, 2))))
        });
    }

    #[test]
    fn no_truncation_is_accepted() {
        let bytes = include_bytes!("../weights/order.safetensors");
        assert!((0..bytes.len()).step_by(37).all(|end| Weights::decode(&bytes[..end]).is_err()));
    }

    #[test]
    fn a_later_version_is_refused() {
        let header = Header { order: None, moves: None, design: None, streaming: None };
        let bytes = tensor_file::encode(VERSION + 1, header, &Parameters::default()).unwrap();
        assert!(Weights::decode(&bytes).unwrap_err().to_string().contains("format version 3"));
    }
}
