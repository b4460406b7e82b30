#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| truetail_fuzz::http1_connections(input));
