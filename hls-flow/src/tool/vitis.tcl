open_project -reset {project}
add_files {code}
{add_testbench}set_top {top}
open_solution {flow}solution
set_part {part}
create_clock -period {clock}
# What nestfuse's estimate assumes: this margin, and no pipelining, unrolling or partitioning but its own.
set_clock_uncertainty 27%
config_compile -pipeline_loops 0
config_unroll -tripcount_threshold 0
# Older releases do not take this form.
catch {{config_array_partition -throughput_driven off}}
{widen}{simulate}csynth_design
exit
