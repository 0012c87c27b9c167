//! The types that can be compared, and their default tolerances, which are PyTorch's.

use std::fmt;

use hwtest_runtime::model::{Encoding, Format};

/// A number that `assert_close!` and `#[agree]` can compare.
///
/// Floats and integers have it, and so do the types of `half` and `num-complex` under the features of those names.
/// For a type of your own, name a built-in one that holds each of its values:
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
    /// `f32`, `f64`, an integer of a fixed size, or for a complex number `[f32; 2]` or `[f64; 2]`.
    type Exact: Exact;

    /// The default relative tolerance.
    const RTOL: f64 = Self::Exact::DEFAULT_RTOL;
    /// The default absolute tolerance.
    const ATOL: f64 = Self::Exact::DEFAULT_ATOL;
    /// As [`f32::MANTISSA_DIGITS`]. A float that is narrower than `Exact` gives this and `MIN_EXP`, so that `ulps`
    /// counts its own steps.
    const MANTISSA_DIGITS: u32 = Self::Exact::FORMAT.mantissa_digits;
    /// As [`f32::MIN_EXP`].
    const MIN_EXP: i32 = Self::Exact::FORMAT.min_exp;

    /// The same number as an `Exact`.
    fn exact(self) -> Self::Exact;
}

pub(crate) fn format_of<T: Number>() -> Format {
    Format { mantissa_digits: T::MANTISSA_DIGITS, min_exp: T::MIN_EXP, ..T::Exact::FORMAT }
}

/// A built-in type in which numbers are compared and stored.
///
/// The comparison runs in the user's dev profile, where only `inline(always)` saves a call for each value.
pub trait Exact: bytemuck::Pod + PartialEq {
    const FORMAT: Format;
    const DEFAULT_RTOL: f64;
    const DEFAULT_ATOL: f64;
    /// The size in bytes of a real number, or of one part of a complex one.
    const PART_SIZE: usize = size_of::<Self>();

    /// It is zero only for equal finite numbers.
    fn distance(self, other: Self) -> f64;

    fn magnitude(self) -> f64;

    /// The distance of two finite numbers, in ulps of that format.
    fn steps(self, other: Self, format: Format) -> f64;

    fn value(self) -> Value;
}

/// A number of any type, for a message.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Single(f32),
    Double(f64),
    ComplexSingle([f32; 2]),
    ComplexDouble([f64; 2]),
    Signed(i128),
    Unsigned(u128),
}

impl Value {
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

impl fmt::Display for Value {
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

/// Numbers the finite values of a format in their order. Both zeros get 0.
#[inline(always)]
fn ordinal(number: f64, Format { mantissa_digits, min_exp, .. }: Format) -> i64 {
    const FRACTION_BITS: i64 = 52;
    let bits = number.to_bits() as i64;
    let magnitude = bits & i64::MAX;
    // The exponent fields, in an `f64`, of the number and of the format's least normal one. A subnormal `f64` has the
    // scale of the field 1.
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
            const FORMAT: Format = Format {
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
            fn steps(self, other: Self, format: Format) -> f64 {
                ordinal(self as f64, format).distance(ordinal(other as f64, format))
            }

            fn value(self) -> Value {
                Value::$real(self)
            }
        }

        impl Exact for [$type; 2] {
            const FORMAT: Format = Format { encoding: Encoding::$pair, ..$type::FORMAT };
            const DEFAULT_RTOL: f64 = $rtol;
            const DEFAULT_ATOL: f64 = $atol;
            const PART_SIZE: usize = size_of::<$type>();

            fn distance(self, other: Self) -> f64 {
                self[0].distance(other[0]).hypot(self[1].distance(other[1]))
            }

            fn magnitude(self) -> f64 {
                self[0].magnitude().hypot(self[1].magnitude()).min(f64::MAX)
            }

            fn steps(self, other: Self, format: Format) -> f64 {
                self[0].steps(other[0], format).max(self[1].steps(other[1], format))
            }

            fn value(self) -> Value {
                Value::$complex(self)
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
            const FORMAT: Format = Format { encoding: Encoding::$encoding, mantissa_digits: 0, min_exp: 0 };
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
            fn steps(self, other: Self, _: Format) -> f64 {
                self.distance(other)
            }

            fn value(self) -> Value {
                Value::$value(self.into())
            }
        }
    )*};
}

integers!(Signed: i8 as I8, i16 as I16, i32 as I32, i64 as I64, i128 as I128);
integers!(Unsigned: u8 as U8, u16 as U16, u32 as U32, u64 as U64, u128 as U128);

/// These are stored alike on all machines.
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
