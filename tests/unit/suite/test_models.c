#include "loading.h"

static void save_config(const char *json)
{
    write_text(SUITE_FOLDER "config.json", json);
}

/* Compares all of the fields, with their types. */
static void assert_config(const char *json, const char *fields)
{
    save_config(json);
    char *text = ug_format("local all = {}\n"
                           "for k, v in pairs(hf_config('config.json')) do all[#all + 1] = k .. '=' .. v end\n"
                           "all = table.concat(all, ' ') assert(all == '%s', all)",
                           fields);
    assert_lua(text);
    free(text);
}

TEST(presets_have_only_the_fields_that_configs_give)
{
    save_config("{\"hidden_size\": 1}");
    assert_lua("local bare = hf_config('.')\n"
               "for name, model in pairs(models) do\n"
               "  assert(model.hidden > 0 and model.offset >= 0 and model.softcap >= 0)\n"
               "  for field in pairs(model) do\n"
               "    local ok, why = pcall(function() return bare[field] end)\n"
               "    assert(ok or why:find('has no'), name .. '.' .. field)\n"
               "  end\n"
               "end");
    assert_ids("local m = models.llama3_8b sweep { op = 'toy', rows = m.hidden, cols = m.vocab, eps = m.eps }",
               "toy/bf16/rows=4096,cols=128256,eps=1e-05/normal");
}

TEST(a_missing_model_or_field_is_never_nil)
{
    static const char *const samples[][2] = {
        {"\nlocal m = models.qwen3_8B", "s.lua:2: unknown model 'qwen3_8B'; did you mean 'qwen3_8b'?"},
        {"local n = models.qwen3_8b.hiden", "s.lua:1: unknown model field 'hiden'; did you mean 'hidden'?"},
        {"local n = models.qwen3_8b.experts", "s.lua:1: qwen3_8b has no 'experts'"},
        {"local n = hf_config('config.json').eps", "s.lua:1: config.json has no 'eps'"},
    };
    save_config("{\"hidden_size\": 1}");
    assert_all_refused(samples);
}

TEST(a_config_may_be_as_people_save_it)
{
    static const char fields[] = "eps=1e-05 head_dim=16 heads=4 hidden=64 kv_heads=4 offset=0.0 softcap=0.0";
    assert_config("{\"hidden_size\": 64, \"num_attention_heads\": 4, \"rms_norm_eps\": 1e-5}", fields);
    assert_config(
        "\xEF\xBB\xBF{ // \"vocab_size\": 1,\r\n \"url\": \"http://a/*\\\"#,}\", \"hidden_size\": 64.0, # b\r\n"
        "\"limits\": [NaN, -Infinity, Infinity,], \"max\": 1000000000000000019884624838656, /* c\r\n */"
        "\"head_dim\": null, \"num_attention_heads\": 4, \"rms_norm_eps\": 1e-5, // d\r\n}",
        fields);
}

TEST(configs_of_each_family_give_the_same_fields)
{
    assert_config("{\"n_embd\": 768, \"n_head\": 12, \"n_inner\": null, \"layer_norm_epsilon\": 1e-5}",
                  "eps=1e-05 head_dim=64 heads=12 hidden=768 kv_heads=12 offset=0.0 softcap=0.0 width=3072");
    assert_config("{\"hidden_size\": 1, \"vocab_size\": 9, \"text_config\": {\"model_type\": \"gemma3_text\","
                  "\"hidden_size\": 3840, \"num_attention_heads\": 16, \"rope_parameters\": {\"rope_theta\": 100}}}",
                  "heads=16 hidden=3840 offset=1.0 softcap=0.0 theta=100.0 vocab=9");
    assert_config("{\"model_type\": \"gemma2\", \"final_logit_softcapping\": 30, \"head_dim\": 256}",
                  "head_dim=256 offset=1.0 softcap=30.0");
    assert_config("{\"intermediate_size\": 7, \"num_local_experts\": 8, \"num_experts_per_tok\": 2, \"top_k\": 50}",
                  "expert_width=7 experts=8 offset=0.0 softcap=0.0 top_k=2 width=7");
    assert_config("{\"hidden_size\": 7168, \"num_attention_heads\": 128, \"kv_lora_rank\": 512}",
                  "heads=128 hidden=7168 offset=0.0 softcap=0.0");
}

TEST(bad_configs_are_refused)
{
    static const char *const samples[][2] = {
        {"{ /* a\n */\n\"hidden_size\" 1}", "s.lua:1: suites/config.json:3: not valid JSON"},
        {"{\"a\": \"b\\", "not valid JSON"},
        {"{\"hidden_size\": \"4096\"}", "suites/config.json: hidden_size is not a number"},
        {"{\"n_embd\": 1.5}", "n_embd must be a whole number, not 1.5"},
        {"{\"temperature\": 1}", "not a model's config"},
    };
    for (int i = 0; i < UG_COUNT(samples); i++) {
        save_config(samples[i][0]);
        assert_refused("hf_config('config.json')", samples[i][1]);
    }
    assert_refused("hf_config('absent.json')", "s.lua:1: suites/absent.json: No such file");
}

TEST(bad_presets_are_refused)
{
    static const char *const samples[][2] = {
        {"return 1", "m.lua: must return a table of models"},
        {"return { a = 1 }", "m.lua: each model must be a table with a name"},
        {"\nreturn { a = undefined }", "m.lua:2: unknown global 'undefined'"},
    };
    write_text("s.lua", ANY_SWEEP);
    for (int i = 0; i < UG_COUNT(samples); i++) {
        write_text("m.lua", samples[i][0]);
        assert_contains(refusal_of_file("s.lua", "m.lua"), samples[i][1]);
    }
    assert_contains(refusal_of_file("s.lua", "absent.lua"), "absent.lua: No such file");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(presets_have_only_the_fields_that_configs_give),
        cmocka_unit_test(a_missing_model_or_field_is_never_nil),
        cmocka_unit_test(a_config_may_be_as_people_save_it),
        cmocka_unit_test(configs_of_each_family_give_the_same_fields),
        cmocka_unit_test(bad_configs_are_refused),
        cmocka_unit_test(bad_presets_are_refused),
    };
    return cmocka_run_group_tests(tests, enter_suite_folder, leave_folder);
}
