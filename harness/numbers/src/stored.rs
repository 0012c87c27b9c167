//! Reads and writes the files that hold the values returned by `#[agree]` tests. The files are
//! processed in chunks, so a comparison needs little memory whatever their size.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use hwtest_runtime::model::{Encoding, NumberFormat, Values};

use crate::comparison::Comparison;
use crate::number::{Exact, Number};
use crate::rule::ToleranceRule;

/// The number of values in a chunk.
const CHUNK_LENGTH: usize = 1 << 15;

#[derive(Debug, thiserror::Error)]
#[error("cannot read the values in {}: {cause}", file.display())]
pub struct Unreadable {
    file: PathBuf,
    cause: io::Error,
}

/// Receives the corresponding chunks of two files, in order.
pub trait ChunkVisitor {
    fn visit<E: Exact>(&mut self, got: &[E], want: &[E]);
}

impl ChunkVisitor for Comparison {
    fn visit<E: Exact>(&mut self, got: &[E], want: &[E]) {
        self.add_with(
            got,
            want,
            #[inline(always)]
            |it| it,
        );
    }
}

/// Calls a generic function with the Rust type that an `Encoding` stands for.
macro_rules! with_type {
    ($encoding:expr, $function:ident($($argument:expr),*)) => {
        match $encoding {
            Encoding::F32 => $function::<f32>($($argument),*),
            Encoding::F64 => $function::<f64>($($argument),*),
            Encoding::ComplexF32 => $function::<[f32; 2]>($($argument),*),
            Encoding::ComplexF64 => $function::<[f64; 2]>($($argument),*),
            Encoding::I8 => $function::<i8>($($argument),*),
            Encoding::I16 => $function::<i16>($($argument),*),
            Encoding::I32 => $function::<i32>($($argument),*),
            Encoding::I64 => $function::<i64>($($argument),*),
            Encoding::I128 => $function::<i128>($($argument),*),
            Encoding::U8 => $function::<u8>($($argument),*),
            Encoding::U16 => $function::<u16>($($argument),*),
            Encoding::U32 => $function::<u32>($($argument),*),
            Encoding::U64 => $function::<u64>($($argument),*),
            Encoding::U128 => $function::<u128>($($argument),*),
        }
    };
}

pub(crate) fn write<T: Number>(path: &Path, values: &[T]) -> io::Result<()> {
    let mut file = File::create(path)?;
    for piece in values.chunks(CHUNK_LENGTH) {
        let mut piece = Vec::from_iter(piece.iter().map(|value| value.exact()));
        swap_if_big_endian(&mut piece);
        file.write_all(bytemuck::cast_slice(&piece))?;
    }
    Ok(())
}

fn swap_if_big_endian<E: Exact>(piece: &mut [E]) {
    if cfg!(target_endian = "big") {
        bytemuck::cast_slice_mut(piece).chunks_mut(E::PART_SIZE).for_each(<[u8]>::reverse);
    }
}

/// Checks that the file of `values` exists and has the right size, and that the format and shape
/// are valid. They come from a journal, which may have been edited.
pub fn check(values: &Values) -> Result<(), Unreadable> {
    ValuesReader::open(values).map(drop)
}

/// Whether two lists have the same length and format, and so can be compared value by value.
pub fn are_alike(a: &Values, b: &Values) -> bool {
    (a.count, a.format) == (b.count, b.format)
}

/// Compares two stored lists, which must be [alike](are_alike).
pub fn compare(got: &Values, want: &Values, rule: ToleranceRule) -> Result<Comparison, Unreadable> {
    let mut comparison = Comparison::new(rule);
    visit(got, want, &mut comparison).map(|()| comparison)
}

/// Passes two stored lists to `visitor`, chunk by chunk. The lists must be [alike](are_alike).
pub fn visit(
    got: &Values,
    want: &Values,
    visitor: &mut impl ChunkVisitor,
) -> Result<(), Unreadable> {
    fn visit_as<E: Exact>(
        readers: [ValuesReader; 2],
        visitor: &mut impl ChunkVisitor,
    ) -> Result<(), Unreadable> {
        let ([mut got, mut want], mut pieces) = (readers, [Vec::<E>::new(), Vec::new()]);
        while got.next(&mut pieces[0])? && want.next(&mut pieces[1])? {
            visitor.visit(&pieces[0], &pieces[1]);
        }
        Ok(())
    }
    let readers = [ValuesReader::open(got)?, ValuesReader::open(want)?];
    with_type!(got.format.encoding, visit_as(readers, visitor))
}

/// Whether two stored lists are equal bit for bit. This is much faster than checking that they are
/// close.
pub fn are_identical(a: &Values, b: &Values) -> Result<bool, Unreadable> {
    let (mut readers, mut pieces) =
        ([ValuesReader::open(a)?, ValuesReader::open(b)?], [Vec::<u8>::new(), Vec::new()]);
    let mut are_identical = are_alike(a, b);
    while are_identical && readers[0].next(&mut pieces[0])? && readers[1].next(&mut pieces[1])? {
        are_identical = pieces[0] == pieces[1];
    }
    Ok(are_identical)
}

struct ValuesReader<'a> {
    values: &'a Values,
    file: File,
    bytes_left: u64,
}

impl<'a> ValuesReader<'a> {
    fn open(values: &'a Values) -> Result<Self, Unreadable> {
        let Values { file, count, format, shape, .. } = values;
        let open = || {
            let size = with_type!(format.encoding, size_of());
            let (expected, actual) =
                ((*count as u64).saturating_mul(size as u64), file.metadata()?.len());
            if actual != expected {
                return Err(io::Error::other(format!(
                    "the file has {actual} bytes, and should have {expected}"
                )));
            }
            let shaped = shape.iter().fold(1, |size: usize, &length| size.saturating_mul(length));
            if !is_valid(*format) || (!shape.is_empty() && shaped != *count) {
                return Err(io::Error::other("their format or their shape is impossible"));
            }
            Ok(Self { values, file: File::open(file)?, bytes_left: expected })
        };
        open().map_err(|cause| Unreadable { file: file.clone(), cause })
    }

    /// Reads the next chunk into `piece`. Returns `false` at the end of the file.
    fn next<E: Exact>(&mut self, piece: &mut Vec<E>) -> Result<bool, Unreadable> {
        piece.resize(
            (self.bytes_left / size_of::<E>() as u64).min(CHUNK_LENGTH as u64) as usize,
            E::zeroed(),
        );
        let bytes = bytemuck::cast_slice_mut(piece);
        self.bytes_left -= bytes.len() as u64;
        self.file
            .read_exact(bytes)
            .map_err(|cause| Unreadable { file: self.values.file.clone(), cause })?;
        swap_if_big_endian(piece);
        Ok(!piece.is_empty())
    }
}

fn is_valid(NumberFormat { mantissa_digits, min_exp, .. }: NumberFormat) -> bool {
    mantissa_digits <= f64::MANTISSA_DIGITS && (f64::MIN_EXP..=f64::MAX_EXP).contains(&min_exp)
}
