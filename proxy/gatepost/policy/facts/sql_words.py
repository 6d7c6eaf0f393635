"""The words that may stand before a bracket in a query that only reads the tables it names.

An allowlist: any function can write, sleep, or read a file or another table.
"""


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


SYNTAX = _words("""
    against all and any array as asymmetric between by case conflict cube distinct else escape except
    exists explain filter first from group grouping having ilike in index intersect interval is join key
    lateral like limit match materialized next not offset on or over overlaps partition regexp returning
    rlike rollup row rows select set sets similar some symmetric then to union using values varying when
    where with xor zone both leading trailing
    bigint binary bit char character datetime dec decimal double float int integer nchar numeric time
    timestamp timestamptz varchar varbit vector
""")

HARMLESS = _words("""
    array_agg avg bit_and bit_or bit_xor bool_and bool_or corr count covar_pop covar_samp every
    group_concat max median min mode percentile_cont percentile_disc regr_intercept regr_r2 regr_slope
    std stddev stddev_pop stddev_samp string_agg sum total var_pop var_samp variance any_value
    regr_avgx regr_avgy regr_count regr_sxx regr_sxy regr_syy
    cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank row_number

    cast coalesce convert greatest if ifnull iif isnull least nullif pg_typeof typeof bernoulli system

    abs acos asin atan atan2 cbrt ceil ceiling cos cot degrees div exp floor gcd lcm ln log log10 log2 mod
    pi pow power radians rand random round sign sin sqrt tan trunc truncate width_bucket
    acosh asinh atanh cosh factorial num_nonnulls num_nulls scale sinh tanh trim_scale

    ascii bit_length btrim char_length character_length chr concat concat_ws decode encode field
    find_in_set format glob hex initcap instr lcase left length locate lower lpad ltrim md5 mid
    octet_length overlay position printf quote quote_ident quote_literal regexp_count regexp_instr
    regexp_like regexp_match regexp_matches regexp_replace regexp_split_to_array regexp_split_to_table
    regexp_substr repeat replace reverse right rpad rtrim sha1 sha2 sha256 similarity split_part
    starts_with string_to_array strpos substr substring substring_index to_hex translate trim ucase unhex
    unicode upper gen_random_uuid uuid
    convert_from convert_to crc32 elt levenshtein normalize quote_nullable soundex space strcmp
    string_to_table unaccent word_similarity bin_to_uuid uuid_to_bin host inet_aton inet_ntoa masklen network

    adddate age clock_timestamp convert_tz curdate current_date current_time current_timestamp curtime
    date date_add date_bin date_format date_part date_sub date_trunc datediff daterange day dayname
    dayofmonth dayofweek dayofyear extract from_unixtime hour isfinite julianday justify_interval last_day
    localtime localtimestamp make_date make_interval make_time make_timestamp minute month monthname now
    quarter second str_to_date strftime subdate timediff timestampadd timestampdiff timezone to_char
    to_date to_number to_timestamp tsrange tstzrange unix_timestamp unixepoch utc_timestamp week weekday
    year yearweek
    addtime from_days justify_days justify_hours make_timestamptz makedate maketime microsecond period_diff
    sec_to_time statement_timestamp subtime sysdate time_format time_to_sec to_days transaction_timestamp
    utc_date weekofyear

    array_append array_cat array_length array_lower array_position array_remove array_to_json
    array_to_string array_upper cardinality generate_series generate_subscripts int4range numrange unnest
    array_dims array_ndims array_positions array_prepend array_replace int8range isempty

    json json_agg json_array json_array_elements json_array_elements_text json_array_length json_arrayagg
    json_build_array json_build_object json_contains json_each json_each_text json_extract
    json_extract_path json_extract_path_text json_group_array json_group_object json_keys json_length
    json_object json_object_agg json_object_keys json_objectagg json_type json_typeof json_unquote
    json_valid json_value jsonb_agg jsonb_array_elements jsonb_array_elements_text jsonb_array_length
    jsonb_build_array jsonb_build_object jsonb_each jsonb_each_text jsonb_extract_path
    jsonb_extract_path_text jsonb_object_agg jsonb_object_keys jsonb_path_exists jsonb_path_query
    jsonb_path_query_first jsonb_pretty jsonb_set jsonb_strip_nulls jsonb_typeof row_to_json to_json to_jsonb
    json_contains_path json_insert json_overlaps json_pretty json_quote json_remove json_replace json_search
    json_set json_strip_nulls json_to_record json_to_recordset json_tree jsonb_insert jsonb_path_match
    jsonb_path_query_array jsonb_to_record jsonb_to_recordset

    phraseto_tsquery plainto_tsquery to_tsquery to_tsvector ts_headline ts_rank websearch_to_tsquery
    bm25 highlight setweight snippet ts_rank_cd

    col_description current_database current_schema database format_type obj_description pg_database_size
    pg_get_constraintdef pg_get_expr pg_get_indexdef pg_indexes_size pg_relation_size pg_size_pretty
    pg_table_size pg_total_relation_size sqlite_version version
    has_table_privilege pg_get_userbyid pg_table_is_visible to_regclass
""")
