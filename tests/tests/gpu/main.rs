//! Buffers in a GPU's memory. The driver is the stand-in of `tests/gpu`, or with
//! `TRANSOM_TEST_GPU=real` the system's.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use tempfile::TempDir;
use transom::{DeviceSlice, ErrorClass};
use transom_tests::{
    Abi, CProgram, Finished, HOSTS, installed, python, source_folder, strict_fabric,
};

static IS_REAL: LazyLock<bool> =
    LazyLock::new(|| std::env::var("TRANSOM_TEST_GPU").is_ok_and(|it| it == "real"));

fn source(name: &str) -> PathBuf {
    source_folder().join("tests/gpu").join(name)
}

/// A folder with the stand-in's `libcuda.so.1`, which programs are linked against in any case.
struct Driver(TempDir);

impl Driver {
    fn new() -> Driver {
        let driver = Driver(tempfile::tempdir().unwrap());
        driver.compile("stand_in.c", "libcuda.so.1");
        driver
    }

    fn compile(&self, name: &str, library: &str) -> PathBuf {
        let (mut cc, library) = (Command::new("cc"), self.0.path().join(library));
        cc.args(["-O2", "-g", "-shared", "-fPIC", "-Wall", "-Werror", "-I"]).arg(source(""));
        cc.arg("-Xlinker").arg("-soname").arg("-Xlinker").arg(library.file_name().unwrap());
        Finished::of(cc.arg("-o").arg(&library).arg(source(name)).args(["-ldl", "-pthread"]))
            .expect_success();
        library
    }

    fn program(&self, name: &str, abi: Abi) -> CProgram {
        let library = self.0.path().join("libcuda.so.1");
        CProgram::build_with(
            name,
            abi,
            [OsString::from("-I"), source("").into(), library.into(), "-ldl".into()],
        )
    }

    fn with(&self, mut command: Command) -> Command {
        if !*IS_REAL {
            command.env("LD_LIBRARY_PATH", self.0.path());
        }
        command
    }

    fn job(&self, program: &CProgram, options: &str, words: &str) -> Command {
        let mut mpiexec = self.with(installed("mpiexec"));
        mpiexec.current_dir(program.folder());
        mpiexec.args(options.split_whitespace()).arg(program.path()).args(words.split_whitespace());
        mpiexec
    }
}

/// Runs a `part` of `tests/c/gpu.c` on one host, on several, and in each kind of memory.
fn agrees_with_the_host(part: &str) {
    let (driver, hosts) = (Driver::new(), format!("-n 3 -hosts {HOSTS}"));
    let program = driver.program("gpu", Abi::Standard);
    for (options, kind) in [(&*hosts, "device"), ("-n 2", "managed"), ("-n 1", "pooled")] {
        let job = Finished::of(&mut driver.job(&program, options, &format!("{part} {kind}")));
        assert!(job.status == 0, "{options}, {kind}: {job:?}");
    }
}

#[test]
fn messages() {
    agrees_with_the_host("messages");
}

#[test]
fn collectives_give_the_same_bits() {
    agrees_with_the_host("collectives");
}

#[test]
fn windows() {
    agrees_with_the_host("windows");
}

#[test]
fn files() {
    agrees_with_the_host("files");
}

#[test]
fn halos_and_checkpoints() {
    agrees_with_the_host("checkpoints");
}

#[test]
fn the_deep_checks_leave_the_memory_alone() {
    let driver = Driver::new();
    let program = driver.program("gpu", Abi::Mpich);
    Finished::of(&mut driver.job(&program, "-n 2 --check", "windows")).expect_success();
}

#[test]
fn what_is_not_supported_is_an_error() {
    let driver = Driver::new();
    let program = driver.program("gpu", Abi::Mpich);
    Finished::of(&mut driver.job(&program, "-n 2", "mistakes")).expect_success();
    let kinds = |setting| {
        Finished::of(driver.job(&program, "-n 1", "kinds").env("TRANSOM_GPU", setting))
            .expect_success()
    };
    assert_eq!([kinds("auto"), kinds("off")], ["mpi,system,cuda 1\n", "mpi,system 0\n"]);
}

#[test]
fn stand_in_counts_few_copies_and_fails_them() {
    let driver = Driver::new();
    let program = driver.program("gpu", Abi::Standard);
    let run = |part| {
        Finished::of(driver.job(&program, "-n 2", part).env("LD_LIBRARY_PATH", driver.0.path()))
    };
    run("economy").expect_success();
    run("shortages").expect_success();
    let job = run("broken");
    let report = "rank 1 cannot copy GPU memory: the CUDA driver's cuMemcpyAsync has failed with CUDA_ERROR_ILLEGAL_ADDRESS";
    assert!(job.status == 101 && job.stderr.contains(report), "{job:?}");
}

#[test]
fn stand_in_memory_goes_to_a_provider_that_takes_it() {
    let (driver, fabric) = (Driver::new(), strict_fabric());
    let program = driver.program("gpu", Abi::Standard);
    let libraries = std::env::join_paths([driver.0.path(), fabric.path()]).unwrap();
    for (provider, part) in [("efa", "messages"), ("efa", "windows"), ("verbs", "messages")] {
        let mut job = driver.job(&program, "-hosts 127.0.0.2,127.0.0.3", part);
        job.env("FI_PROVIDER", provider)
            .env("FI_TCP_IFACE", "lo")
            .env("LD_LIBRARY_PATH", &libraries);
        let report = Finished::of(&mut job).expect_success();
        assert_eq!(report.contains("device memory"), provider == "efa", "{part}: {report}");
    }
}

#[test]
fn mpi4py_passes_arrays_of_a_driver_that_is_loaded_late() {
    let driver = Driver::new();
    let mut job = driver.with(python(Some(2)));
    job.env("TRANSOM_GPU", "1").arg(source_folder().join("tests/python/gpu_arrays.py"));
    Finished::of(&mut job).expect_success();
}

#[test]
fn rust_passes_device_slices() {
    if std::env::var_os("TRANSOM_GPU").is_none() {
        let driver = Driver::new();
        let mut job = driver.with(installed("mpiexec"));
        job.env("TRANSOM_GPU", "1").args(["-n", "2"]).arg(std::env::current_exe().unwrap());
        let report =
            Finished::of(job.args(["rust_passes_device_slices", "--exact"])).expect_success();
        return assert_eq!(report.matches("1 passed").count(), 2);
    }
    let session = transom::init().unwrap();
    let (world, own) = (session.world(), Vec::from_iter((0..50_000).map(f64::from)));
    let (mut context, mut address) = (0_usize, 0_u64);
    // SAFETY: these are the signatures of `cuda.h`, and the memory is never freed.
    let mut on_gpu = unsafe {
        let cuda = Box::leak(Box::new(libloading::Library::new("libcuda.so.1").unwrap()));
        let call = |name: &str, words: [usize; 2]| {
            let function = cuda.get::<unsafe extern "C" fn(usize, usize) -> u32>(name).unwrap();
            assert_eq!(function(words[0], words[1]), 0, "{name}");
        };
        call("cuInit", [0, 0]);
        call("cuDevicePrimaryCtxRetain", [&raw mut context as usize, 0]);
        call("cuCtxSetCurrent", [context, 0]);
        call("cuMemAlloc_v2", [&raw mut address as usize, 8 * own.len()]);
        let refused = DeviceSlice::<f64>::new(own.as_ptr() as u64, 1).unwrap_err();
        assert_eq!(refused.class(), ErrorClass::Buffer);
        DeviceSlice::<f64>::new(address, own.len()).unwrap()
    };
    let mut total = vec![0.0; own.len()];
    world.all_reduce(&own, &mut on_gpu, transom::op::Sum).unwrap();
    world.all_reduce(&on_gpu, &mut total, transom::op::Sum).unwrap();
    assert!(total.iter().zip(&own).all(|(total, own)| *total == 4.0 * own));
    session.finalize().unwrap();
}

/// What the example prints, from one grid on the processor.
fn stencil_by_hand(steps: usize) -> f64 {
    let [nx, ny, nz] = [64, 48, 72];
    let mut now = Vec::from_iter((0..nx * ny * nz).map(|at| (at % 23) as f64));
    for _ in 0..steps {
        let is_inner = |at: usize| {
            [(at % nx, nx), (at / nx % ny, ny), (at / nx / ny, nz)]
                .iter()
                .all(|&(it, len)| (4..len - 4).contains(&it))
        };
        let ring =
            |at: usize, d: usize| [d, d * nx, d * nx * ny].map(|it| now[at - it] + now[at + it]);
        let swept = |at| {
            let rings = (1..=4).map(|d| ring(at, d).iter().sum::<f64>() / f64::from(8 << d));
            now[at] * 19.0 / 64.0 + rings.sum::<f64>()
        };
        now =
            Vec::from_iter((0..now.len()).map(|at| if is_inner(at) { swept(at) } else { now[at] }));
    }
    now.iter().enumerate().map(|(at, value)| value * ((at % 23) as f64 - 11.0)).sum()
}

#[test]
fn the_stencil_agrees_with_one_grid() {
    let driver = Driver::new();
    let program = driver.program("../../examples/gpu/stencil", Abi::Standard);
    let mut kernel = driver.compile("kernel.c", "kernel.so");
    if *IS_REAL {
        kernel.set_extension("ptx");
        let mut nvcc = Command::new("nvcc");
        nvcc.arg("-ptx").arg(source_folder().join("examples/gpu/kernel.cu"));
        Finished::of(nvcc.arg("-o").arg(&kernel)).expect_success();
    }
    let (expected, hosts) = (stencil_by_hand(3), format!("-n 5 -hosts {HOSTS}"));
    for options in ["-n 2", "-n 4", &hosts] {
        let report =
            Finished::of(driver.job(&program, options, "").arg(&kernel).arg("3")).expect_success();
        let found: f64 = report.rsplit(' ').next().unwrap().trim().parse().unwrap();
        assert!((found / expected - 1.0).abs() < 1e-6, "{options}: {found}, not {expected}");
    }
}
