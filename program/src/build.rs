//! How an array is built in hardware: its banks, and the memory that each is made of.
//!
//! None of it changes what a program computes.

use strum::{Display, EnumString};

/// The most banks that one array may have.
pub const MAX_BANKS: i64 = 1 << 16;

/// How one dimension is dealt among banks. It is complete if it has as many banks as cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Partition {
    /// So many banks take the cells in turn.
    Cyclic(i64),
    /// So many banks each take one run of cells.
    Block(i64),
}

/// What holds the cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Medium {
    /// Every dimension is complete, whatever the partitions say.
    Registers,
    #[strum(to_string = "lutram", serialize = "srl")]
    Lutram,
    #[strum(to_string = "bram", serialize = "bram_ecc")]
    Bram,
    #[strum(to_string = "uram", serialize = "uram_ecc")]
    Uram,
}

/// The ports of each bank, by Vitis's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Display, EnumString)]
pub enum Porting {
    #[strum(serialize = "ram_1p")]
    Single,
    /// One port reads, and the other reads or writes.
    #[strum(serialize = "ram_2p")]
    Dual,
    /// One port reads, and the other writes.
    #[strum(serialize = "ram_s2p")]
    SimpleDual,
    /// Both ports read or write.
    #[strum(serialize = "ram_t2p")]
    TrueDual,
    /// One port writes, and the bank is copied for as many as read.
    #[strum(serialize = "ram_1wnr")]
    ManyReaders,
    #[strum(serialize = "rom_1p")]
    SingleRom,
    #[strum(serialize = "rom_2p")]
    DualRom,
    #[strum(serialize = "rom_np")]
    ManyRom,
    #[strum(serialize = "fifo")]
    Fifo,
}

/// What is `None` is left to the tool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Storage {
    pub medium: Option<Medium>,
    pub porting: Option<Porting>,
    /// The cycles of a read.
    pub latency: Option<u32>,
}

/// The default is one bank, of the tool's choice.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ArrayBuild {
    /// One for each dimension, or none at all.
    pub partitions: Vec<Partition>,
    pub storage: Storage,
}

impl Partition {
    pub const WHOLE: Self = Self::Cyclic(1);

    pub fn banks(self) -> i64 {
        let (Self::Cyclic(banks) | Self::Block(banks)) = self;
        banks
    }

    /// The cells that the fullest bank takes of a dimension of `extent`.
    pub fn depth(self, extent: i64) -> i64 {
        (extent - 1).div_euclid(self.banks()) + 1
    }

    /// The bank of the cell at `subscript`, in a dimension of `extent`.
    pub fn bank_of(self, subscript: i64, extent: i64) -> i64 {
        match self {
            Self::Cyclic(banks) => subscript.rem_euclid(banks),
            Self::Block(_) => subscript.div_euclid(self.depth(extent).max(1)),
        }
    }
}

impl From<Medium> for Storage {
    fn from(medium: Medium) -> Self {
        Self { medium: Some(medium), ..Self::default() }
    }
}

impl ArrayBuild {
    pub fn cyclic(banks: &[i64]) -> Self {
        let partitions = banks.iter().copied().map(Partition::Cyclic).collect();
        Self { partitions, ..Self::default() }
    }

    /// The partition of a dimension of `extent` cells, which has no more banks than that.
    pub fn partition(&self, dimension: usize, extent: i64) -> Partition {
        let asked = self.partitions.get(dimension).copied().unwrap_or(Partition::WHOLE);
        if self.storage.medium == Some(Medium::Registers) || asked.banks() >= extent {
            Partition::Cyclic(extent.max(1))
        } else {
            asked
        }
    }

    /// The banks of each dimension of an array of `shape`.
    pub fn banks(&self, shape: &[i64]) -> Vec<i64> {
        let banks = |(dimension, &extent)| self.partition(dimension, extent).banks();
        shape.iter().enumerate().map(banks).collect()
    }

    /// Whether each cell of an array of `shape` is a bank of its own, and so a register.
    pub fn is_complete(&self, shape: &[i64]) -> bool {
        self.banks(shape) == shape
    }

    /// Whether it asks for nothing but cyclic banks.
    pub fn is_cyclic(&self) -> bool {
        self.storage == Storage::default()
            && self.partitions.iter().all(|partition| matches!(partition, Partition::Cyclic(_)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_are_dealt_in_turn_or_in_runs() {
        let dealt = |partition: Partition| (0..7).map(move |cell| partition.bank_of(cell, 7));
        assert!(dealt(Partition::Cyclic(3)).eq([0, 1, 2, 0, 1, 2, 0]));
        assert!(dealt(Partition::Block(3)).eq([0, 0, 0, 1, 1, 1, 2]));
    }

    #[test]
    fn registers_and_large_factors_are_complete() {
        let registers = ArrayBuild { storage: Medium::Registers.into(), ..ArrayBuild::default() };
        assert!(registers.is_complete(&[3, 4]) && ArrayBuild::cyclic(&[8, 4]).is_complete(&[3, 4]));
        assert_eq!(ArrayBuild::cyclic(&[8, 2]).banks(&[3, 4]), [3, 2]);
    }
}
