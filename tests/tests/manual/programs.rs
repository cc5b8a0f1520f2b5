//! The manual's Rust, with what each excerpt needs around it and a check of what it did.

use std::{env, fs};

use transom::op::Sum;
use transom::{Any, Communicator, Element, File, Order, Result, Window};

/// Runs `body` on two ranks in an empty folder.
fn on_two_ranks(body: impl FnOnce(&Communicator) -> Result<()>) {
    let mut owner = None;
    let folder = transom::once(|| owner.insert(tempfile::tempdir().unwrap()).path().display().to_string());
    transom::launch(2, |world| {
        env::set_current_dir(folder)?;
        body(world)
    })
    .unwrap();
}

#[test]
fn the_first_program() {
    fn main() -> transom::Result<()> {
        transom::launch(4, |world| {
            let total = world.all_reduce_value(world.rank(), Sum)?;
            println!("rank {} of {}: the ranks add up to {total}", world.rank(), world.size());
            Ok(())
        })
    }
    main().unwrap();
}

#[test]
fn a_column_and_particles() {
    #[derive(Clone, Copy, transom::Element)]
    struct Particle { position: [f64; 3], id: u32 }

    on_two_ranks(|world| {
        let (rows, width, right) = (2, 4, 1 - world.rank());
        let matrix: Vec<f64> = (0..8).map(f64::from).collect();
        world.send(&[Particle { position: [0.5; 3], id: 7 }; 3][..], right, 1)?;

        let column = f64::datatype().vector(rows, 1, width as isize)?;
        world.send(column.over(&matrix[2..])?, right, 0)?;
        let (particles, status) = world.receive_vec::<Particle>(Any, Any)?;

        assert_eq!((particles.len(), particles[2].id, particles[2].position), (3, 7, [0.5; 3]));
        assert_eq!(status.tag(), 1);
        assert_eq!(world.receive_vec::<f64>(Any, Any)?.0, [2.0, 6.0]);
        Ok(())
    });
}

#[test]
fn a_scope() {
    on_two_ranks(|world| {
        let (left, right) = (1 - world.rank(), 1 - world.rank());
        let (mut incoming, outgoing) = (9, world.rank());

        transom::scope(|scope| {
            let world = world.within(scope);
            world.receive(&mut incoming, left, 0)?;
            world.send(&outgoing, right, 0)?;
            Ok(())
        })?;

        assert_eq!(incoming, left);
        Ok(())
    });
}

#[test]
fn a_fence() {
    on_two_ranks(|world| {
        let right = 1 - world.rank();

        let mut window = Window::<f64>::allocate(world, 100)?;
        window.local(|cells| cells.fill(1.0))?;
        window.fence(|epoch| epoch.put(epoch.own(90..100)?, right, 0))?;
        let cells = window.into_vec()?;

        assert_eq!(cells, [1.0; 100]);
        Ok(())
    });
}

#[test]
fn tickets() {
    on_two_ranks(|world| {
        let mut counter = Window::<u64>::allocate(world, 1)?;
        let ticket = counter.lock_all(|epoch| epoch.fetch_and_op(1, 0, 0, Sum))?;
        counter.free()?;

        assert_eq!(world.all_reduce_value(ticket, Sum)?, 1);
        Ok(())
    });
}

#[test]
fn columns_of_a_file() {
    on_two_ranks(|world| {
        let (sizes, block, corner) = ([2, 2], [2, 1], [0, world.rank()]);
        let values = vec![world.rank() as f64; 2];

        let columns = f64::datatype().subarray(&sizes, &block, &corner, Order::C)?;
        let file = File::create(world, "matrix.bin")?;
        file.set_view(0, &columns)?;
        file.write_all(&values)?;
        file.close()?;

        world.barrier()?;
        assert_eq!(fs::read("matrix.bin")?, [0.0, 1.0, 0.0, 1.0].map(f64::to_ne_bytes).concat());
        Ok(())
    });
}

#[test]
fn checkpoints() {
    use transom::array::{Array, Checkpoints, Decomposition};

    fn advance(field: &mut Array<f64, transom::array::ndarray::Ix2>) {
        field.local_mut()[[0, 0]] += 1.0;
    }

    let simulate = |world: &Communicator| {
        let split = Decomposition::new([600, 480]).halo(1).periodic(0);
        let mut field = Array::<f64, _>::new(world, &split)?;
        let mut checkpoints = Checkpoints::open(world, "saved")?;
        let restored = checkpoints.restore().array("field", &mut field).read()?;
        for step in restored.map_or(0, |found| found.step()) + 1..=1000 {
            field.exchange_halos()?;
            advance(&mut field);
            if step % 100 == 0 {
                checkpoints.save(step).array("field", &field).write_in_background()?;
            }
        }
        checkpoints.wait()?;

        assert_eq!(field.local()[[0, 0]], 1000.0);
        Ok(())
    };
    // The second run has no step left to take, so its field comes from the checkpoint.
    on_two_ranks(|world| simulate(world).and_then(|()| simulate(world)));
}
