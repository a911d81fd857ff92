"""The names of dcgm-exporter 1.x, which its later releases still take in a counters file."""

_RENAMED = {
    "memory_clock": "DEV_MEM_CLOCK",
    "gpu_utilization": "DEV_GPU_UTIL",
    "mem_copy_utilization": "DEV_MEM_COPY_UTIL",
    "enc_utilization": "DEV_ENC_UTIL",
    "dec_utilization": "DEV_DEC_UTIL",
    "ecc_sbe_volatile_total": "DEV_ECC_SBE_VOL_TOTAL",
    "ecc_dbe_volatile_total": "DEV_ECC_DBE_VOL_TOTAL",
    "ecc_sbe_aggregate_total": "DEV_ECC_SBE_AGG_TOTAL",
    "ecc_dbe_aggregate_total": "DEV_ECC_DBE_AGG_TOTAL",
    "retired_pages_sbe": "DEV_RETIRED_SBE",
    "retired_pages_dbe": "DEV_RETIRED_DBE",
    "retired_pages_pending": "DEV_RETIRED_PENDING",
    "nvlink_flit_crc_error_count_total": "DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL",
}


def field_of(old_name: str) -> str:
    """Return today's field, without its prefix. Most differ only in that, as `dcgm_fb_used` and `DEV_FB_USED` do."""
    name = old_name.removeprefix("dcgm_")
    return _RENAMED.get(name) or (name.removeprefix("fi_") if name.startswith("fi_") else f"DEV_{name}").upper()
