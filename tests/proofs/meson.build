plain_build = (get_option('b_sanitize') == 'none' and not get_option('checked')
               and not meson.is_cross_build())
proof_sources = files('rig.c', 'rig_pools.c')
stress_sources = files('stress.c', 'traffic.c')
model_sources = files('judge.c', 'model.c', 'model_budgets.c', 'model_patterns.c', 'model_pools.c',
                      'shadow.c')

model = executable('model', 'seeded.c', model_sources, proof_sources, dependencies: internal_dep,
                   override_options: ['optimization=1'])
test('model', model, args: [plain_build ? '40' : '4'], suite: 'proofs', timeout: 120)

# Each entry: the program, and the operations that a quick run has time for.
stress_builds = {
    'release': [executable('stress', stress_sources, proof_sources,
                           dependencies: [internal_dep, threads_dep]), plain_build ? '4M' : '200k'],
}

# Correct use must draw no report from the checked engine. It fills all of a heap, so a small one.
if plain_build
    test('model-checked',
         executable('model_checked', objects: model.extract_all_objects(recursive: false),
                    dependencies: checked_engine_dep),
         args: ['4'], suite: 'proofs', timeout: 120)
    test('stress-checked',
         executable('stress_checked',
                    objects: stress_builds['release'][0].extract_all_objects(recursive: false),
                    dependencies: [checked_engine_dep, threads_dep]),
         args: ['full', '8', '400k'], suite: 'proofs', timeout: 120)
endif

if asan_engine_dep.found()
    stress_builds += {
        'asan': [executable('stress_asan', stress_sources, proof_sources,
                            dependencies: [asan_engine_dep, threads_dep],
                            override_options: ['optimization=1']), '400k'],
    }
    test('model-asan', executable('model_asan', 'seeded.c', model_sources, proof_sources,
                                  dependencies: asan_engine_dep,
                                  override_options: ['optimization=1']),
         args: ['10'], suite: 'proofs', timeout: 120)
endif

# The engine with every access reported. AddressSanitizer turns the fast paths off, so UBSan is here.
traced_args = ['-fsanitize=thread,undefined', '-fno-sanitize-recover=all', '-fno-builtin',
               '-U_FORTIFY_SOURCE'] + cc.get_supported_arguments('-Wno-tsan')
if (plain_build and cc.links('int main(void) { return 0; }', args: traced_args, name: 'ThreadSanitizer'))
    traced_options = {
        'c_args': traced_args,
        'include_directories': private_include,
        'override_options': ['optimization=1'],
    }
    traced_engine = static_library('traced_engine', engine_sources, proof_sources,
                                   kwargs: traced_options)
    stress_builds += {
        'tsan': [executable('stress_tsan', stress_sources, link_with: traced_engine,
                            link_args: traced_args, dependencies: threads_dep,
                            kwargs: traced_options), '200k'],
    }

    # The same objects, with hooks.c in place of ThreadSanitizer. The heap's statistics are read
    # only between schedules, and traced they would take most of the time.
    scheduler_dep = declare_dependency(
        link_with: traced_engine,
        link_whole: static_library('scheduler', 'explore.c', 'hooks.c', 'world.c',
                                   objects: hugeslab_lib.extract_objects('heap/stats.c'),
                                   include_directories: private_include),
        link_args: ['-fsanitize=undefined',
                    '-Wl,--wrap=memcpy,--wrap=memmove,--wrap=memset,--wrap=memcmp'])
    stage = static_library('stage', 'stage.c', 'setups.c', kwargs: traced_options)
    interleave = executable('interleave', 'interleave.c', 'budget_scenarios.c', 'fit_scenarios.c',
                            'heap_scenarios.c', 'hint_scenarios.c', 'mixed_scenarios.c',
                            'pool_scenarios.c', 'reclaim_scenarios.c', 'ring_scenarios.c',
                            link_with: stage, dependencies: scheduler_dep, kwargs: traced_options)
    stall = executable('stall', 'stall.c', 'accidents.c', link_with: stage,
                       dependencies: scheduler_dep, kwargs: traced_options)
    foreach protocol : ['hint', 'ring', 'span', 'run', 'remote', 'handle', 'pool',
                        'fit', 'mixed', 'spare', 'private', 'kept', 'park', 'budget']
        test('interleave-' + protocol, interleave, args: ['quick', protocol], suite: 'proofs',
             timeout: 120)
    endforeach
    foreach fate : ['frozen', 'killed']
        test(fate, stall, args: [fate, 'quick'], suite: 'proofs', timeout: 120)
    endforeach
endif

foreach threads : ['2', '8']
    test('stress-steady-' + threads, stress_builds['release'][0],
         args: ['steady', threads, plain_build ? '4M' : '1M'], suite: 'proofs', timeout: 120)
endforeach

foreach build, stress : stress_builds
    foreach threads : ['2', '8', '64']
        foreach heap : ['roomy', 'full']
            test('-'.join(['stress', build, heap, threads]), stress[0],
                 args: [heap, threads, stress[1], threads == '8' ? '2' : '1'],
                 env: {'TSAN_OPTIONS': 'halt_on_error=1'}, suite: 'proofs', timeout: 120)
        endforeach
    endforeach
endforeach

# For scripts/test-fuzz. The model goes without AddressSanitizer, to keep the fast paths. Its input
# is never compared with anything, and tracing the heap's comparisons would take most of its time.
if cc.get_id() == 'clang' and plain_build
    with_asan = ['-fsanitize=address']
    foreach name, target : {
        'model': [['-fno-sanitize-coverage=trace-cmp'],
                  [model_sources, proof_sources, engine_sources]],
        'packet': [with_asan, ['fuzz_packet.c', '../../apps/flows/packet.c']],
        'size': [with_asan, ['fuzz_size.c', '../../src/base/parse.c']],
    }
        fuzz_args = ['-fsanitize=fuzzer,undefined', '-fno-sanitize-recover=all', '-UNDEBUG', '-g']
        fuzz_args += target[0]
        executable('fuzz_' + name, target[1], c_args: fuzz_args, link_args: fuzz_args,
                   dependencies: internal_dep, override_options: ['optimization=1'],
                   build_by_default: false)
    endforeach
endif
