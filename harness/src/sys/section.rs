//! Statics that the linker gathers into a slice, by their section.
//!
//! `linkme` does the same, but through a second procedural macro and a checking function for each
//! element, which doubles a suite's rebuild.

use std::ops::Deref;

/// The elements of one section.
pub(crate) struct Section<T> {
    start: *const T,
    stop: *const T,
}

// SAFETY: it is a shared slice of immutable statics.
unsafe impl<T: Sync> Sync for Section<T> {}

impl<T> Section<T> {
    /// # Safety
    ///
    /// The linker must put whole, immutable `T`s between the two, and nothing else.
    pub(crate) const unsafe fn between(start: *const T, stop: *const T) -> Self {
        Self { start, stop }
    }
}

impl<T> Deref for Section<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        // The compiler must not conclude that `start` leads only to the marker that it came from.
        let start = std::hint::black_box(self.start);
        let length = (self.stop as usize - start as usize) / size_of::<T>();
        // SAFETY: as promised to `between`.
        unsafe { std::slice::from_raw_parts(start, length) }
    }
}

pub(crate) use self::format::section;

/// It holds an address, as all elements do, so that its section gets the same flags as theirs.
#[used]
#[unsafe(link_section = crate::__hwtest_section!("copies"))]
static THIS_COPY: &u8 = &0;

/// Two versions of hwtest in one binary would share their sections, but not their layouts.
pub(crate) fn is_only_copy() -> bool {
    static COPIES: Section<&u8> = section!("copies", &'static u8);
    COPIES.len() <= 1
}

// Each format has the name of an element's section, and the ends of the whole.

#[cfg(not(any(windows, target_vendor = "apple")))]
mod format {
    #[doc(hidden)]
    #[macro_export]
    macro_rules! __hwtest_section {
        ($name:literal) => {
            ::core::concat!("hwtest_", $name)
        };
    }

    macro_rules! section {
        ($name:literal, $element:ty) => {{
            #[allow(unsafe_code, improper_ctypes)]
            let section = {
                // The linker defines the ends only of a section that exists. `mut` makes it
                // writable, as the elements' relocations do.
                #[used]
                #[unsafe(link_section = $crate::__hwtest_section!($name))]
                static mut EMPTY: [$element; 0] = [];
                unsafe extern "Rust" {
                    #[link_name = concat!("__start_hwtest_", $name)]
                    static START: [$element; 0];
                    #[link_name = concat!("__stop_hwtest_", $name)]
                    static STOP: [$element; 0];
                }
                let (start, stop) = ((&raw const START).cast(), (&raw const STOP).cast());
                // SAFETY: only our macros name this section, and always for this type.
                unsafe { $crate::sys::Section::between(start, stop) }
            };
            section
        }};
    }
    pub(crate) use section;
}

#[cfg(target_vendor = "apple")]
mod format {
    #[doc(hidden)]
    #[macro_export]
    macro_rules! __hwtest_section {
        ($name:literal) => {
            ::core::concat!("__DATA,__hw_", $name, ",regular,no_dead_strip")
        };
    }

    macro_rules! section {
        ($name:literal, $element:ty) => {{
            #[allow(unsafe_code)]
            let section = {
                unsafe extern "Rust" {
                    #[link_name = concat!("\x01section$start$__DATA$__hw_", $name)]
                    static START: [$element; 0];
                    #[link_name = concat!("\x01section$end$__DATA$__hw_", $name)]
                    static STOP: [$element; 0];
                }
                let (start, stop) = ((&raw const START).cast(), (&raw const STOP).cast());
                // SAFETY: only our macros name this section, and always for this type.
                unsafe { $crate::sys::Section::between(start, stop) }
            };
            section
        }};
    }
    pub(crate) use section;
}

#[cfg(windows)]
mod format {
    #[doc(hidden)]
    #[macro_export]
    macro_rules! __hwtest_section {
        ($name:literal) => {
            ::core::concat!(".hwtest_", $name, "$b")
        };
    }

    macro_rules! section {
        ($name:literal, $element:ty) => {{
            #[allow(unsafe_code)]
            let section = {
                // The linker sorts by what follows the `$`, and may drop a marker without a size.
                type Marker = std::mem::MaybeUninit<$element>;
                #[unsafe(link_section = concat!(".hwtest_", $name, "$a"))]
                static BEFORE: Marker = Marker::zeroed();
                #[unsafe(link_section = concat!(".hwtest_", $name, "$c"))]
                static AFTER: Marker = Marker::zeroed();
                // SAFETY: only our macros name the section between, and always for this type.
                unsafe { $crate::sys::Section::between(BEFORE.as_ptr().add(1), AFTER.as_ptr()) }
            };
            section
        }};
    }
    pub(crate) use section;
}
