//! The public API.

use std::io::SeekFrom;

use transom::{
    Conversion, Element, Error, ErrorClass, File, Representation, Result, Scalar, launch, scope,
};
use transom_launch::Ranks;

use crate::support::Folder;

#[test]
fn options_follow_those_of_the_standard_library() -> Result<()> {
    let folder = Folder::new();
    let path = folder.path.join("file");
    launch(2, |world| {
        assert_eq!(File::open(world, &path).unwrap_err().class(), ErrorClass::NoSuchFile);
        let fresh = File::options().write(true).create_new(true).hint("file_perm", "600");
        let file = fresh.open(world, &path)?;
        file.write_ordered([&b"ab"[..], b"cde"][world.rank()])?;
        assert_eq!(file.read(&mut 0u8).unwrap_err().class(), ErrorClass::Access);
        assert_eq!(file.info().get("file_perm"), Some("0600"));
        file.close()?;
        assert_eq!(fresh.open(world, &path).unwrap_err().class(), ErrorClass::FileExists);
        let unwritable = File::options().read(true).truncate(true).open(world, &path);
        assert_eq!(unwritable.unwrap_err().class(), ErrorClass::Amode);

        let file = File::options().read(true).append(true).open(world, &path)?;
        assert_eq!((file.position()?, file.shared_position()), (5, 5));
        file.seek(SeekFrom::Current(-2))?;
        let mut tail = *b"....";
        assert_eq!((file.read(&mut tail)?.bytes(), &tail), (2, b"de.."));
        file.close()?;
        assert_eq!(File::create(world, &path)?.size()?, 0);
        Ok(())
    })
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Element)]
struct Particle {
    id: u16,
    mass: f64,
}

#[test]
fn structs_go_to_external32_and_back_in_every_form() -> Result<()> {
    let folder = Folder::new();
    launch(2, |world| {
        let file = File::create(world, folder.path.join("file"))?;
        let unpadded = u8::datatype();
        file.set_view_as(0, &unpadded, &Representation::EXTERNAL32)?;
        let mine = vec![Particle { id: 0x0102 + world.rank() as u16, mass: 1.5 }; 3];
        let mine = file.nonblocking().write_at_all(30 * world.rank() as u64, mine)?.wait()?;
        let stored = std::fs::read(file.path()).unwrap();
        assert_eq!(
            (stored.len(), &stored[30..40]),
            (60, &[1, 3, 0x3f, 0xf8, 0, 0, 0, 0, 0, 0][..])
        );

        let mut back = [Particle::default(); 7];
        let status =
            scope(|scope| Ok(file.within(scope).read_at(0, &mut back)?.wait_with_status()?.1))?;
        assert_eq!((status.count::<Particle>(), &back[3 * world.rank()..][..3]), (6, &mine[..]));
        file.close()
    })
}

/// Stores `f64` as `f32`, and refuses what would not be finite.
struct Narrow;

impl Conversion for Narrow {
    fn stored_size(&self, scalar: Scalar) -> usize {
        if scalar.is::<f64>() { 4 } else { scalar.size() }
    }

    fn encode(&self, _: Scalar, native: &[u8], stored: &mut [u8]) -> Result<()> {
        native.as_chunks().0.iter().zip(stored.as_chunks_mut().0).try_for_each(|(from, to)| {
            let value = f64::from_ne_bytes(*from) as f32;
            *to = value.to_ne_bytes();
            if value.is_finite() {
                Ok(())
            } else {
                Err(Error::new(ErrorClass::Conversion, "too large"))
            }
        })
    }

    fn decode(&self, _: Scalar, stored: &[u8], native: &mut [u8]) -> Result<()> {
        let pairs = stored.as_chunks().0.iter().zip(native.as_chunks_mut().0);
        pairs.for_each(|(from, to)| *to = f64::from(f32::from_ne_bytes(*from)).to_ne_bytes());
        Ok(())
    }
}

#[test]
fn a_program_s_own_representation() -> Result<()> {
    let folder = Folder::new();
    launch(2, |world| {
        let file = File::create(world, folder.path.join("file"))?;
        let every_other = f64::datatype().vector(200_000, 1, 2)?;
        file.set_view_as(
            4 * world.rank() as u64,
            &every_other,
            &Representation::register("narrow", Narrow)?,
        )?;
        assert_eq!(file.extent_of(&f64::datatype())?, 4);
        let values: Vec<f64> =
            (0..200_000).map(|index| (2 * index + world.rank()) as f64).collect();
        file.write_all(&values)?;
        let expected = (0..400_000).flat_map(|index| (index as f32).to_ne_bytes());
        assert!(std::fs::read(file.path()).unwrap().into_iter().eq(expected));
        let mut back = vec![0.0; values.len()];
        file.read_at_all(0, &mut back)?;
        assert!(back == values);
        let error = file.write_at_all(0, &[1.0, 1e300 * world.rank() as f64]).unwrap_err();
        assert_eq!(error.class(), ErrorClass::Conversion);
        file.close()
    })
}

#[test]
fn fields_lie_in_the_declared_order_through_a_view() -> Result<()> {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Element)]
    struct Loose(u8, u32, u16);
    #[derive(Clone, Copy, Debug, Default, PartialEq, Element)]
    #[repr(C)]
    struct Fixed(u8, [Loose; 1]);

    let folder = Folder::new();
    launch(2, |world| {
        let loose = Loose(1, u32::from_ne_bytes([2, 3, 4, 5]), u16::from_ne_bytes([6, 7]));
        let file = File::create(world, folder.path.join("loose"))?;
        let alternate = Loose::datatype().vector(3, 1, 2)?;
        file.set_view((world.rank() * size_of::<Loose>()) as u64, &alternate)?;
        file.write_all(&[loose; 3])?;
        assert_eq!(std::fs::read(file.path()).unwrap(), [1, 2, 3, 4, 5, 6, 7, 0].repeat(6)[..47]);
        let mut back = [Loose::default(); 3];
        file.read_at_all(0, &mut back)?;
        assert_eq!(back, [loose; 3]);
        file.close()?;

        let file = File::create(world, folder.path.join("fixed"))?;
        file.set_view(0, &Fixed::datatype())?;
        file.write_at_all(world.rank() as u64, &Fixed(9, [loose]))?;
        let expected = [9, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7, 0].repeat(2);
        assert_eq!(std::fs::read(file.path()).unwrap(), expected[..23]);
        file.close()
    })
}

#[test]
fn records_that_the_compiler_reorders_take_one_system_call() {
    #[derive(Clone, Copy, Default, Element)]
    struct Record(u16, u64, u32, u16);

    let folder = Folder::new();
    let job = Ranks::new(1).env("TRANSOM_IO", "sync").env("TRANSOM_IO_REPORT", "1");
    let captured = job.capture(|| {
        let write = |world: &_| {
            let file = File::create(world, folder.path.join("records"))?;
            file.set_view(0, &Record::datatype())?;
            file.write(&vec![Record::default(); 200])?;
            file.close()
        };
        transom::run(write).unwrap()
    });
    assert!(captured.stderr.contains("kernel  1 system call(s)"), "{}", captured.stderr);
}
