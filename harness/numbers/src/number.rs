//! The types that can be compared, and their default tolerances, which are PyTorch's.

use std::fmt;

use hwtest_runtime::model::{Encoding, NumberFormat};

/// A number that `assert_close!` and `#[agree]` can compare.
///
/// It is implemented for floats and integers. The features `half` and `num-complex` implement it
/// for the types of those crates. To implement it for your own type, choose a built-in type that
/// can represent all your values exactly:
///
/// ```
/// #[derive(Clone, Copy)]
/// struct Fixed(i16);
///
/// impl hwtest::Number for Fixed {
///     type Exact = f32;
///     const RTOL: f64 = 0.0;
///     const ATOL: f64 = 1.0 / 256.0;
///
///     fn exact(self) -> f32 {
///         f32::from(self.0) / 256.0
///     }
/// }
///
/// hwtest::assert_close!([Fixed(300)], [Fixed(301)]);
/// ```
#[diagnostic::on_unimplemented(
    message = "hwtest cannot compare `{Self}`",
    note = "it takes numbers, and slices, arrays or vectors of them; for other types see `hwtest::Number`"
)]
pub trait Number: Copy {
    /// The built-in type in which values are compared: `f32`, `f64`, a fixed-size integer, or
    /// `[f32; 2]` or `[f64; 2]` for a complex number.
    type Exact: Exact;

    /// The default relative tolerance.
    const RTOL: f64 = Self::Exact::DEFAULT_RTOL;
    /// The default absolute tolerance.
    const ATOL: f64 = Self::Exact::DEFAULT_ATOL;
    /// The number of significant binary digits, as in [`f32::MANTISSA_DIGITS`]. A float type that
    /// is narrower than `Exact` should set this and `MIN_EXP`, so that `ulps` is measured in its
    /// own precision.
    const MANTISSA_DIGITS: u32 = Self::Exact::FORMAT.mantissa_digits;
    /// The minimum normal exponent, as in [`f32::MIN_EXP`].
    const MIN_EXP: i32 = Self::Exact::FORMAT.min_exp;

    /// Converts the number to `Exact` without changing its value.
    fn exact(self) -> Self::Exact;
}

pub(crate) fn format_of<T: Number>() -> NumberFormat {
    NumberFormat { mantissa_digits: T::MANTISSA_DIGITS, min_exp: T::MIN_EXP, ..T::Exact::FORMAT }
}

/// A built-in type in which numbers are compared and stored.
///
/// Comparisons run unoptimised, in the user's dev profile. The implementations are
/// `#[inline(always)]` because nothing else avoids a function call per value there.
pub trait Exact: bytemuck::Pod + PartialEq {
    const FORMAT: NumberFormat;
    const DEFAULT_RTOL: f64;
    const DEFAULT_ATOL: f64;
    /// The size in bytes of a real number, or of one part of a complex one.
    const PART_SIZE: usize = size_of::<Self>();

    /// Returns the absolute difference, which is zero only for equal finite numbers.
    fn distance(self, other: Self) -> f64;

    fn magnitude(self) -> f64;

    /// Returns the distance between two finite numbers in ulps (units in the last place) of
    /// `format`.
    fn steps(self, other: Self, format: NumberFormat) -> f64;

    fn value(self) -> AnyNumber;
}

/// A number of any supported type, kept for printing in a message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AnyNumber {
    Single(f32),
    Double(f64),
    ComplexSingle([f32; 2]),
    ComplexDouble([f64; 2]),
    Signed(i128),
    Unsigned(u128),
}

impl AnyNumber {
    fn float_parts(self) -> [f64; 2] {
        match self {
            Self::Single(real) => [real.into(), 0.0],
            Self::Double(real) => [real, 0.0],
            Self::ComplexSingle([real, imaginary]) => [real.into(), imaginary.into()],
            Self::ComplexDouble(parts) => parts,
            Self::Signed(_) | Self::Unsigned(_) => [0.0; 2],
        }
    }

    pub(crate) fn is_nan(self) -> bool {
        let [real, imaginary] = self.float_parts();
        real.is_nan() || imaginary.is_nan()
    }

    pub(crate) fn is_infinite(self) -> bool {
        let [real, imaginary] = self.float_parts();
        (real.is_infinite() || imaginary.is_infinite()) && !self.is_nan()
    }

    pub(crate) fn is_integer(self) -> bool {
        matches!(self, Self::Signed(_) | Self::Unsigned(_))
    }
}

impl fmt::Display for AnyNumber {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Single(real) => write!(f, "{real:?}"),
            Self::Double(real) => write!(f, "{real:?}"),
            Self::ComplexSingle([real, imaginary]) => write!(f, "{real:?}{imaginary:+?}i"),
            Self::ComplexDouble([real, imaginary]) => write!(f, "{real:?}{imaginary:+?}i"),
            Self::Signed(integer) => integer.fmt(f),
            Self::Unsigned(integer) => integer.fmt(f),
        }
    }
}

/// Returns the position of `number` among all finite values of a format, so that neighbouring
/// values differ by 1. Both zeros are at position 0.
#[inline(always)]
fn ordinal(number: f64, NumberFormat { mantissa_digits, min_exp, .. }: NumberFormat) -> i64 {
    const FRACTION_BITS: i64 = 52;
    let bits = number.to_bits() as i64;
    let magnitude = bits & i64::MAX;
    // The `f64` exponent fields of the number and of the format's smallest normal value. A
    // subnormal `f64` has field 0, but is scaled as if the field were 1.
    let (field, least_normal) = (magnitude >> FRACTION_BITS, min_exp as i64 + 1022);
    let scale = if field == 0 { 1 } else { field };
    let (offset, lost_digits) =
        if scale >= least_normal { (least_normal, 0) } else { (scale, least_normal - scale) };
    let shift = FRACTION_BITS + 1 - mantissa_digits as i64 + lost_digits;
    let ordinal =
        if shift < 64 { (magnitude - ((offset - 1) << FRACTION_BITS)) >> shift } else { 0 };
    if bits < 0 { -ordinal } else { ordinal }
}

macro_rules! own_exact {
    ($type:ty) => {
        impl Number for $type {
            type Exact = Self;

            #[inline(always)]
            fn exact(self) -> Self {
                self
            }
        }
    };
}

macro_rules! floats {
    ($($type:ident: $rtol:literal, $atol:literal, $real:ident as $encoding:ident, $complex:ident as $pair:ident;)*) => {$(
        own_exact!($type);

        impl Exact for $type {
            const FORMAT: NumberFormat = NumberFormat {
                encoding: Encoding::$encoding,
                mantissa_digits: $type::MANTISSA_DIGITS,
                min_exp: $type::MIN_EXP,
            };
            const DEFAULT_RTOL: f64 = $rtol;
            const DEFAULT_ATOL: f64 = $atol;

            #[inline(always)]
            fn distance(self, other: Self) -> f64 {
                (self as f64 - other as f64).magnitude()
            }

            #[inline(always)]
            fn magnitude(self) -> f64 {
                (if self <= 0.0 { 0.0 - self } else { self }) as f64
            }

            #[inline(always)]
            fn steps(self, other: Self, format: NumberFormat) -> f64 {
                ordinal(self as f64, format).distance(ordinal(other as f64, format))
            }

            fn value(self) -> AnyNumber {
                AnyNumber::$real(self)
            }
        }

        impl Exact for [$type; 2] {
            const FORMAT: NumberFormat = NumberFormat { encoding: Encoding::$pair, ..$type::FORMAT };
            const DEFAULT_RTOL: f64 = $rtol;
            const DEFAULT_ATOL: f64 = $atol;
            const PART_SIZE: usize = size_of::<$type>();

            fn distance(self, other: Self) -> f64 {
                self[0].distance(other[0]).hypot(self[1].distance(other[1]))
            }

            fn magnitude(self) -> f64 {
                self[0].magnitude().hypot(self[1].magnitude()).min(f64::MAX)
            }

            fn steps(self, other: Self, format: NumberFormat) -> f64 {
                self[0].steps(other[0], format).max(self[1].steps(other[1], format))
            }

            fn value(self) -> AnyNumber {
                AnyNumber::$complex(self)
            }
        }
    )*};
}

floats! {
    f32: 1.3e-6, 1e-5, Single as F32, ComplexSingle as ComplexF32;
    f64: 1e-7, 1e-7, Double as F64, ComplexDouble as ComplexF64;
}

macro_rules! integers {
    ($value:ident: $($type:ident as $encoding:ident),*) => {$(
        own_exact!($type);

        impl Exact for $type {
            const FORMAT: NumberFormat = NumberFormat { encoding: Encoding::$encoding, mantissa_digits: 0, min_exp: 0 };
            const DEFAULT_RTOL: f64 = 0.0;
            const DEFAULT_ATOL: f64 = 0.0;

            #[inline(always)]
            fn distance(self, other: Self) -> f64 {
                self.abs_diff(other) as f64
            }

            #[inline(always)]
            fn magnitude(self) -> f64 {
                self.distance(0)
            }

            #[inline(always)]
            fn steps(self, other: Self, _: NumberFormat) -> f64 {
                self.distance(other)
            }

            fn value(self) -> AnyNumber {
                AnyNumber::$value(self.into())
            }
        }
    )*};
}

integers!(Signed: i8 as I8, i16 as I16, i32 as I32, i64 as I64, i128 as I128);
integers!(Unsigned: u8 as U8, u16 as U16, u32 as U32, u64 as U64, u128 as U128);

/// Implements `Number` through a 64-bit type, so that stored values have the same format on all
/// machines.
macro_rules! pointer_sized {
    ($($type:ident as $exact:ident),*) => {$(
        impl Number for $type {
            type Exact = $exact;

            #[inline(always)]
            fn exact(self) -> $exact {
                self as $exact
            }
        }
    )*};
}

pointer_sized!(isize as i64, usize as u64);

#[cfg(feature = "half")]
macro_rules! halves {
    ($($type:ident: $rtol:literal),*) => {$(
        impl Number for half::$type {
            type Exact = f32;
            const RTOL: f64 = $rtol;
            const ATOL: f64 = 1e-5;
            const MANTISSA_DIGITS: u32 = half::$type::MANTISSA_DIGITS;
            const MIN_EXP: i32 = half::$type::MIN_EXP;

            #[inline(always)]
            fn exact(self) -> f32 {
                self.to_f32()
            }
        }
    )*};
}

#[cfg(feature = "half")]
halves!(f16: 1e-3, bf16: 1.6e-2);

#[cfg(feature = "num-complex")]
impl<T: Number> Number for num_complex::Complex<T>
where
    [T::Exact; 2]: Exact,
{
    type Exact = [T::Exact; 2];
    const RTOL: f64 = T::RTOL;
    const ATOL: f64 = T::ATOL;
    const MANTISSA_DIGITS: u32 = T::MANTISSA_DIGITS;
    const MIN_EXP: i32 = T::MIN_EXP;

    #[inline(always)]
    fn exact(self) -> Self::Exact {
        [self.re.exact(), self.im.exact()]
    }
}
