//! Four ranks write a matrix by blocks of columns, then read it back by blocks of rows.

use transom::{Element, File, Order, Result, op::Sum};

const SIDE: usize = 1200;

fn main() -> Result<()> {
    transom::launch(4, |world| {
        let (share, rank) = (SIDE / world.size(), world.rank());
        let value = |row: usize, column: usize| (row * SIDE + column) as f64;
        let columns: Vec<f64> =
            (0..SIDE * share).map(|at| value(at / share, rank * share + at % share)).collect();
        let options = File::options().read(true).write(true).create_new(true).delete_on_close(true);
        let file = options.open(world, "matrix_file.bin")?;

        let mine =
            f64::datatype().subarray(&[SIDE; 2], &[SIDE, share], &[0, rank * share], Order::C)?;
        file.set_view(0, &mine)?;
        file.write_all(&columns)?;

        let mut rows = vec![0.0; share * SIDE];
        file.set_view(0, &f64::datatype())?;
        file.read_at_all((rank * rows.len()) as u64, &mut rows)?;
        let is_right =
            |&(at, &found): &(usize, &f64)| found == value(rank * share + at / SIDE, at % SIDE);
        let right =
            world.all_reduce_value(rows.iter().enumerate().filter(is_right).count(), Sum)?;
        if rank == 0 {
            println!("{right} of {} values came back right", SIDE * SIDE);
            assert_eq!(right, SIDE * SIDE);
        }
        file.close()
    })
}

#[test]
fn runs() {
    main().unwrap();
}
