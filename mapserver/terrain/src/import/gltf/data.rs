//! Reads the numbers of a glTF file: from buffers, through buffer views, to accessors.

use std::cell::RefCell;
use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use hashbrown::HashMap;

use super::compression::decode_meshopt;
use super::json::{
    Accessor, Buffer, BufferView, Document, Meshopt, Sparse, SparsePart, Whole, entry,
};
use crate::geometry::MAX_VERTICES;
use crate::import::Load;
use crate::{Error, require};

const MESHOPT: [&str; 2] = ["EXT_meshopt_compression", "KHR_meshopt_compression"];

/// What one element of an accessor is.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Shape {
    Scalar,
    Vec3,
    Vec4,
    Mat4,
}

impl Shape {
    fn name(self) -> &'static str {
        match self {
            Self::Scalar => "SCALAR",
            Self::Vec3 => "VEC3",
            Self::Vec4 => "VEC4",
            Self::Mat4 => "MAT4",
        }
    }

    pub fn width(self) -> usize {
        match self {
            Self::Scalar => 1,
            Self::Vec3 => 3,
            Self::Vec4 => 4,
            Self::Mat4 => 16,
        }
    }
}

/// How one number is stored.
#[derive(Clone, Copy)]
struct Component {
    size: usize,
    read: fn(&[u8]) -> f64,
    /// The value that stands for 1 where numbers are normalised.
    one: f64,
}

impl Component {
    fn from_code(code: Whole) -> Result<Self, Error> {
        macro_rules! of {
            ($type:ty, $one:expr) => {
                Self {
                    size: size_of::<$type>(),
                    read: |bytes| {
                        <$type>::from_le_bytes(bytes.try_into().expect("it has its size")).into()
                    },
                    one: $one.into(),
                }
            };
        }
        Ok(match code.0 {
            5120 => of!(i8, i8::MAX),
            5121 => of!(u8, u8::MAX),
            5122 => of!(i16, i16::MAX),
            5123 => of!(u16, u16::MAX),
            5125 => of!(u32, u32::MAX),
            5126 => of!(f32, 1),
            other => return Err(Error(format!("{other} is not a component type of glTF 2.0"))),
        })
    }
}

/// The bytes of a buffer view.
pub(super) struct View {
    pub bytes: Vec<u8>,
    stride: usize,
}

impl View {
    /// `count` elements of `width` numbers each, from `offset` on.
    fn numbers(
        &self,
        offset: usize,
        count: usize,
        width: usize,
        component: Component,
    ) -> Result<Vec<f64>, Error> {
        let size = width * component.size;
        let stride = if self.stride == 0 { size } else { self.stride };
        require!(stride >= size, "its elements have {size} bytes, and are only {stride} apart");
        let end = offset + count.saturating_sub(1) * stride + size;
        require!(
            count == 0 || end <= self.bytes.len(),
            "it needs {end} bytes, and its buffer view has {}",
            self.bytes.len()
        );
        let elements = (0..count).map(|index| &self.bytes[offset + index * stride..][..size]);
        Ok(elements.flat_map(|bytes| bytes.chunks(component.size)).map(component.read).collect())
    }
}

/// Keeps what it has read, since many objects can share one buffer, view or accessor.
pub(super) struct Data<'a> {
    pub document: Document<'a>,
    /// The binary chunk of a `.glb` file.
    chunk: Option<&'a [u8]>,
    load: Load<'a>,
    buffers: Cache<usize, Vec<u8>>,
    views: Cache<usize, View>,
    accessors: Cache<(usize, Shape), Vec<f64>>,
}

struct Cache<K, V>(RefCell<HashMap<K, Rc<V>>>);

impl<K: std::hash::Hash + Eq, V> Cache<K, V> {
    fn new() -> Self {
        Self(RefCell::new(HashMap::new()))
    }

    fn get(&self, key: K, read: impl FnOnce() -> Result<V, Error>) -> Result<Rc<V>, Error> {
        if let Some(known) = self.0.borrow().get(&key) {
            return Ok(known.clone());
        }
        let value = Rc::new(read()?);
        self.0.borrow_mut().insert(key, value.clone());
        Ok(value)
    }
}

impl<'a> Data<'a> {
    pub fn new(document: Document<'a>, chunk: Option<&'a [u8]>, load: Load<'a>) -> Self {
        Self {
            document,
            chunk,
            load,
            buffers: Cache::new(),
            views: Cache::new(),
            accessors: Cache::new(),
        }
    }

    /// The numbers of an accessor, element after element.
    pub fn accessor(&self, index: Whole, shape: Shape) -> Result<Rc<Vec<f64>>, Error> {
        self.accessors.get((index.0, shape), || {
            self.with_accessor(index, shape, |accessor| {
                self.stored_numbers(accessor, shape.width())
            })
        })
    }

    /// Like [`Self::accessor`], but `read` gives the numbers as they are stored.
    pub fn with_accessor(
        &self,
        index: Whole,
        shape: Shape,
        read: impl FnOnce(&Accessor) -> Result<Vec<f64>, Error>,
    ) -> Result<Vec<f64>, Error> {
        let document = &self.document;
        document.with("accessor", &document.root.accessors, index.0, |accessor: Accessor| {
            document.check_extensions(&accessor.extensions, &[])?;
            let wanted = shape.name();
            require!(
                accessor.shape == wanted,
                "its type is {:?}, and must be {wanted}",
                accessor.shape
            );
            let count = accessor.count.0;
            require!(
                count * shape.width() <= 3 * MAX_VERTICES,
                "it has {count} elements, which is too many; export a simpler mesh for collisions"
            );
            let mut numbers = read(&accessor)?;
            if accessor.normalized {
                let one = Component::from_code(accessor.component_type)?.one;
                for number in &mut numbers {
                    *number = (*number / one).max(-1.0);
                }
            }
            Ok(numbers)
        })
    }

    fn stored_numbers(&self, accessor: &Accessor, width: usize) -> Result<Vec<f64>, Error> {
        let component = Component::from_code(accessor.component_type)?;
        let count = accessor.count.0;
        let mut numbers = match accessor.buffer_view {
            Some(view) => {
                self.view(view)?.numbers(accessor.byte_offset.0, count, width, component)?
            }
            None => vec![0.0; count * width],
        };
        let Some(Sparse { count: changed, indices, values }) = &accessor.sparse else {
            return Ok(numbers);
        };
        let read = |part: &SparsePart, width, component| {
            self.view(part.buffer_view)?.numbers(part.byte_offset.0, changed.0, width, component)
        };
        let indices = read(indices, 1, Component::from_code(indices.component_type)?)?;
        for (index, value) in indices.into_iter().zip(read(values, width, component)?.chunks(width))
        {
            require!(is_index(index, count), "it replaces element {index} of {count}");
            numbers[index as usize * width..][..width].copy_from_slice(value);
        }
        Ok(numbers)
    }

    pub fn view(&self, index: Whole) -> Result<Rc<View>, Error> {
        let document = &self.document;
        let read = |view: BufferView| {
            document.check_extensions(&view.extensions, &MESHOPT)?;
            let stride = view.byte_stride.0;
            for name in MESHOPT {
                if let Some(packed) = entry::<Meshopt>(&view.extensions, name)? {
                    let bytes =
                        self.bytes(packed.buffer, packed.byte_offset, packed.byte_length)?;
                    return Ok(View { bytes: decode_meshopt(&packed, &bytes)?, stride });
                }
            }
            Ok(View { bytes: self.bytes(view.buffer, view.byte_offset, view.byte_length)?, stride })
        };
        self.views.get(index.0, || {
            document.with("buffer view", &document.root.buffer_views, index.0, read)
        })
    }

    fn bytes(&self, buffer: Whole, offset: Whole, length: Whole) -> Result<Vec<u8>, Error> {
        let document = &self.document;
        let read = |buffer: Buffer| {
            document.check_extensions(&buffer.extensions, &MESHOPT)?;
            match (buffer.uri, self.chunk) {
                (Some(uri), _) => read_uri(&uri, self.load).map_err(Error),
                (None, Some(chunk)) => Ok(chunk.to_vec()),
                (None, None) => {
                    Err(Error("it has no `uri`, and the file has no binary chunk".into()))
                }
            }
        };
        let bytes = self
            .buffers
            .get(buffer.0, || document.with("buffer", &document.root.buffers, buffer.0, read))?;
        let end = offset.0 + length.0;
        require!(
            end <= bytes.len(),
            "it needs {end} bytes of buffer {}, which has {}; export or copy the files again",
            buffer.0,
            bytes.len()
        );
        Ok(bytes[offset.0..end].to_vec())
    }
}

/// Whether a number of an accessor names one of `count` elements.
pub(super) fn is_index(number: f64, count: usize) -> bool {
    number.fract() == 0.0 && (0.0..count as f64).contains(&number)
}

fn read_uri(uri: &str, load: Load) -> Result<Vec<u8>, String> {
    match uri.strip_prefix("data:").and_then(|data| data.split_once(";base64,")) {
        Some((_, text)) => STANDARD_NO_PAD
            .decode(text.trim_end_matches('='))
            .map_err(|error| format!("its data is not base64: {error}")),
        // Some exporters on Windows write its separator.
        None => {
            load(&percent_encoding::percent_decode_str(uri).decode_utf8_lossy().replace('\\', "/"))
        }
    }
}
