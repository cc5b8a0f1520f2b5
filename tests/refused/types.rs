//! Buffers, operations and epochs must suit each other.
#![allow(unused)]

use transom::{Communicator, Window};

fn a_shared_slice_is_written(world: &Communicator, data: &[f64]) {
    world.receive(data, 0, 0);
}

fn a_collective_mixes_types(world: &Communicator) {
    world.all_gather(&1.5_f64, &mut [0_u64; 4]);
}

fn floats_are_masked(world: &Communicator) {
    world.all_reduce_value(1.5_f64, transom::op::BitAnd);
}

fn a_put_has_another_type(window: &mut Window<u8>) {
    window.fence(|epoch| epoch.put(&[1.0f64], 0, 0));
}

fn a_closure_accumulates(window: &mut Window<u8>) {
    window.fence(|epoch| epoch.accumulate(&1, 0, 0, |a: u8, b: u8| a + b));
}

fn floats_are_compared(window: &mut Window<f64>) {
    window.fence(|epoch| epoch.compare_and_swap(0.0, 1.0, 0, 0));
}

fn an_active_epoch_is_flushed(window: &mut Window<u8>) {
    window.fence(|epoch| epoch.flush(0));
}

fn main() {}
