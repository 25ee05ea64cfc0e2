plain_build = (get_option('b_sanitize') == 'none' and not get_option('checked')
               and not meson.is_cross_build())
proof_sources = files('rig.c')
stress_sources = files('stress.c', 'traffic.c')

# Each entry: the program, and the operations that a quick run has time for.
stress_builds = {
    'release': [executable('stress', stress_sources, proof_sources,
                           dependencies: [internal_dep, threads_dep]), plain_build ? '4M' : '200k'],
}

if asan_engine_dep.found()
    stress_builds += {
        'asan': [executable('stress_asan', stress_sources, proof_sources,
                            dependencies: [asan_engine_dep, threads_dep],
                            override_options: ['optimization=1']), '400k'],
    }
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
endif

foreach build, stress : stress_builds
    foreach threads : ['2', '8', '64']
        foreach heap : ['roomy', 'full']
            test('-'.join(['stress', build, heap, threads]), stress[0],
                 args: [heap, threads, stress[1], threads == '8' ? '2' : '1'],
                 env: {'TSAN_OPTIONS': 'halt_on_error=1'}, suite: 'proofs', timeout: 120)
        endforeach
    endforeach
endforeach
