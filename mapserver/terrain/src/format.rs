//! The baked file, as `docs/game/terrain.md` describes it. Every release reads every earlier version,
//! so the layout is spelt out here and follows no type.

use std::io::{self, Write};

use glam::{UVec2, Vec3};

use crate::geometry::{MAX_NAME_BYTES, MAX_VERTICES};
use crate::patches::{Join, MAX_PATCHES, Patch, Patches};
use crate::solid::Solid;
use crate::{
    Block, Error, Geometry, MAX_BLOCKS, MAX_TRIANGLES, Mesh, Offsets, Terrain, Walker, require,
};

const MAGIC: &[u8; 8] = b"FGTERRA\n";
/// Version 2 adds the content's offset. In version 1 that is the same as the map's.
const NEWEST_VERSION: u32 = 2;
const MAX_JOINS: usize = 8 * MAX_PATCHES;

struct Writer<'a> {
    out: &'a mut dyn Write,
    checksum: crc32fast::Hasher,
}

impl Writer<'_> {
    fn bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.checksum.update(bytes);
        self.out.write_all(bytes)
    }

    fn integers<const N: usize>(&mut self, values: [u32; N]) -> io::Result<()> {
        self.bytes(values.map(u32::to_le_bytes).as_flattened())
    }

    fn floats<const N: usize>(&mut self, values: [f32; N]) -> io::Result<()> {
        self.integers(values.map(f32::to_bits))
    }

    fn list<T>(
        &mut self,
        items: &[T],
        write: impl Fn(&mut Self, &T) -> io::Result<()>,
    ) -> io::Result<()> {
        self.integers([items.len() as u32])?;
        items.iter().try_for_each(|item| write(self, item))
    }
}

struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    fn bytes<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let Some((bytes, rest)) = self.0.split_first_chunk() else {
            return Err(Error("the file ends too soon; bake it again".into()));
        };
        self.0 = rest;
        Ok(*bytes)
    }

    fn integers<const N: usize>(&mut self) -> Result<[u32; N], Error> {
        let mut values = [0; N];
        for value in &mut values {
            *value = u32::from_le_bytes(self.bytes()?);
        }
        Ok(values)
    }

    fn floats<const N: usize>(&mut self) -> Result<[f32; N], Error> {
        Ok(self.integers()?.map(f32::from_bits))
    }

    fn list<T>(
        &mut self,
        what: &str,
        most: usize,
        read: impl Fn(&mut Self) -> Result<T, Error>,
    ) -> Result<Vec<T>, Error> {
        let [count] = self.integers()?;
        require!(count as usize <= most, "the file has {count} {what}, and the limit is {most}");
        (0..count).map(|_| read(self)).collect()
    }
}

impl Terrain {
    /// The baked file.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write_to(&mut bytes).expect("memory takes any bytes");
        bytes
    }

    /// Writes the baked file in many small pieces, without holding it in memory.
    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let Walker { radius, height, step, slope, jump, gravity, cell } = self.walker;
        let Geometry { mesh, blocks, offsets } = &*self.geometry;
        let mut out = Writer { out, checksum: crc32fast::Hasher::new() };
        out.bytes(MAGIC)?;
        // A file that needs nothing of version 2 stays readable for servers that know only version 1.
        let version = if offsets.content == offsets.map { 1 } else { 2 };
        out.integers([version])?;
        out.floats([radius, height, step, slope, jump, gravity, cell])?;
        out.floats(offsets.map.to_array())?;
        if version == 2 {
            out.floats(offsets.content.to_array())?;
        }
        out.list(&mesh.vertices, |out, vertex| out.floats(vertex.to_array()))?;
        out.list(&mesh.triangles, |out, triangle| out.integers(*triangle))?;
        out.list(blocks, |out, Block { name, base, size, facing }| {
            out.floats([base.x, base.y, base.z, size.x, size.y, size.z, *facing])?;
            out.list(name.as_bytes(), |out, byte| out.bytes(&[*byte]))
        })?;
        out.list(&self.patches.all, |out, Patch { first, end, low, high }| {
            out.integers([first.x, first.y, end.x, end.y])?;
            out.floats([*low, *high])
        })?;
        out.integers([self.patches.join_count() as u32])?;
        for join in self.patches.joins() {
            out.integers([join.from, join.to, join.axis, join.first, join.end])?;
        }
        out.integers([out.checksum.clone().finalize()])
    }

    /// Reads a baked file. No bytes can make this or a later query panic.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let mut reader = Reader(bytes);
        let (walker, offsets) = read_header(&mut reader)?;
        let (body, checksum) = bytes.split_last_chunk().expect("it holds a header");
        let checksum = u32::from_le_bytes(*checksum);
        require!(
            crc32fast::hash(body) == checksum,
            "the file is damaged or cut short; bake or copy it again"
        );
        walker.check()?;
        let vertices = reader.list("vertices", MAX_VERTICES, |it| it.floats().map(Vec3::from))?;
        let triangles = reader.list("triangles", MAX_TRIANGLES, Reader::integers)?;
        let blocks = reader.list("blocks", MAX_BLOCKS, read_block)?;
        let all = reader.list("patches", MAX_PATCHES, |it| {
            let first = UVec2::from(it.integers::<2>()?);
            let end = UVec2::from(it.integers::<2>()?);
            let [low, high] = it.floats()?;
            Ok(Patch { first, end, low, high })
        })?;
        let joins = reader.list("joins", MAX_JOINS, |it| {
            let [from, to, axis, first, end] = it.integers()?;
            Ok(Join { from, to, axis, first, end })
        })?;
        let _checksum = reader.bytes::<4>()?;
        require!(reader.0.is_empty(), "the file has {} bytes too many", reader.0.len());
        let geometry = Geometry { mesh: Mesh { vertices, triangles }, blocks, offsets };
        geometry.check()?;
        let solid = Solid::new(&geometry, &walker)?;
        let patches = Patches::new(all, &joins, walker.cell, solid.size.truncate())?;
        Ok(Self { checksum: Some(checksum), ..Self::new(geometry, walker, solid, patches) })
    }
}

impl Offsets {
    /// Reads the offsets of a baked file, which works even if the rest of the file is damaged.
    pub fn of_file(bytes: &[u8]) -> Result<Self, Error> {
        let (_, offsets) = read_header(&mut Reader(bytes))?;
        offsets.check()?;
        Ok(offsets)
    }
}

fn read_header(reader: &mut Reader) -> Result<(Walker, Offsets), Error> {
    require!(reader.bytes() == Ok(*MAGIC), "this is not a baked terrain; `fangate bake` makes one");
    let [version] = reader.integers()?;
    require!(
        (1..=NEWEST_VERSION).contains(&version),
        "the file has version {version}, and this release reads versions up to {NEWEST_VERSION}; bake it with this release"
    );
    let [radius, height, step, slope, jump, gravity, cell] = reader.floats()?;
    let map = reader.floats()?.into();
    let content = if version >= 2 { reader.floats()?.into() } else { map };
    Ok((Walker { radius, height, step, slope, jump, gravity, cell }, Offsets { map, content }))
}

fn read_block(reader: &mut Reader) -> Result<Block, Error> {
    let base = reader.floats()?.into();
    let size = reader.floats()?.into();
    let [facing] = reader.floats()?;
    let name =
        reader.list("bytes in a name", MAX_NAME_BYTES, |it| it.bytes().map(|[byte]| byte))?;
    Ok(Block { name: String::from_utf8_lossy(&name).into_owned(), base, size, facing })
}
