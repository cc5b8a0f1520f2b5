//! Nothing outlives its epoch, round or scope, and nothing is touched while an operation has it.
#![allow(unused)]

use std::mem::forget;

use transom::array::{Array, Checkpoints, ndarray::Ix1};
use transom::{Communicator, File, Partition, PartitionedReceive, Window};

fn a_nonblocking_receive_borrows(world: &Communicator) {
    let mut data = [0.0; 8];
    forget(world.nonblocking().receive(&mut data, 0, 0));
}

fn a_nonblocking_read_borrows(file: &File) {
    let mut bytes = [0u8; 8];
    forget(file.nonblocking().read_at(0, &mut bytes));
}

fn a_persistent_start_borrows(world: &Communicator) {
    let mut value = 0;
    world.persistent().receive(&mut value, 0, 0).unwrap().start();
}

fn a_forgotten_request_frees_its_buffer(world: &Communicator) {
    let mut value = 0;
    transom::scope(|scope| {
        forget(world.within(scope).receive(&mut value, 0, 0)?);
        value = 1;
        Ok(())
    });
}

fn a_buffer_ends_before_its_scope(world: &Communicator) {
    transom::scope(|scope| {
        let mut value = 0;
        world.within(scope).receive(&mut value, 0, 0)?;
        Ok(())
    });
}

fn a_partition_changes_once_it_is_ready(mut partition: Partition<'_, f64>) {
    partition.ready();
    partition[0] = 1.0;
}

fn a_partition_outlives_its_round(receive: &mut PartitionedReceive<f64>) {
    let kept = receive.round(|arrivals| arrivals.wait(0));
}

fn an_epoch_leaves_its_closure(window: &mut Window<u8>) {
    let mut kept = None;
    window.fence(|epoch| Ok(kept = Some(epoch)));
}

fn a_slice_exists_in_an_epoch(window: &mut Window<u8>) {
    window.fence(|_| window.local(|elements| elements[0]));
}

fn a_slice_outlives_its_lock(window: &mut Window<u8>) {
    let kept = window.local(|elements| elements);
}

fn a_mapping_outlives_its_epoch(window: &mut Window<u8>) {
    let kept = window.lock_all(|epoch| epoch.mapped(0));
}

fn own_elements_outlive_their_epoch(window: &mut Window<u8>) {
    let kept = window.fence(|epoch| epoch.own(..));
}

fn a_result_ends_before_its_epoch(window: &mut Window<u8>) {
    window.fence(|epoch| {
        let mut value = 0;
        Ok(forget(epoch.start_get(&mut value, 0, 0)?))
    });
}

fn a_view_lasts_through_an_exchange(array: &mut Array<f64, Ix1>) {
    let view = array.with_halos();
    array.exchange_halos();
    println!("{view}");
}

fn halos_are_read_during_an_exchange(array: &mut Array<f64, Ix1>) {
    let exchange = array.begin_halo_exchange().unwrap();
    let ghost = array.with_halos()[0];
    exchange.end();
}

fn an_array_changes_before_it_is_saved(checkpoints: &mut Checkpoints, array: &mut Array<f64, Ix1>) {
    let save = checkpoints.save(1).array("a", array);
    array.local_mut().fill(0.0);
    save.write();
}

fn main() {}
