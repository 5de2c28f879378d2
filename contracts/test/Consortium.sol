// SPDX-License-Identifier: Apache-2.0
pragma solidity 0.8.39;

import {Assay} from "../src/Assay.sol";
import {Block, Budget, Cost, Records, Seat, Settlement, Share, SignedSettlement, Terms} from "../src/Records.sol";

interface Vm {
    function addr(uint256 key) external pure returns (address);
    function sign(uint256 key, bytes32 digest) external pure returns (uint8 v, bytes32 r, bytes32 s);
    function toString(uint256 number) external pure returns (string memory);
    function readFile(string calldata path) external view returns (string memory);
    function parseBytes(string calldata text) external pure returns (bytes memory);
    function prank(address sender) external;
    function warp(uint256 time) external;
    function expectPartialRevert(bytes4 selector) external;
    function expectRevert(bytes calldata data) external;
}

/// @dev Records hashes calldata, and tests build their records in memory.
contract Hasher {
    function ofTerms(Terms calldata terms) external pure returns (bytes32) {
        return Records.hash(terms);
    }

    function ofFirstTerms(Terms calldata terms) external pure returns (bytes32) {
        return Records.hashAsFirstVersion(terms);
    }

    function ofBlock(Block calldata block_) external pure returns (bytes32) {
        return Records.hash(block_);
    }

    function ofSettlement(Settlement calldata settlement) external pure returns (bytes32) {
        return Records.hash(settlement);
    }
}

/// @dev Provider i has the key 100 + i and the data set i + 1. The helpers sign without calling
/// anything but cheatcodes and the hasher, so call them before `prank` and `expectRevert`.
abstract contract Consortium {
    Vm internal constant vm = Vm(address(uint160(uint256(keccak256("hevm cheat code")))));
    address internal constant HUB = address(0xB0B);
    address internal constant ASKER = address(0xA5C);
    address internal constant STRANGER = address(0xBAD);
    uint64 internal constant LIMIT = 1000;
    uint64 internal constant COST = 100;

    Assay internal assay;
    address internal origin;
    bytes32 internal salt;
    Hasher internal hasher = new Hasher();
    uint64 internal time = 1_000_000;
    uint256 private _jobs;

    function found(uint256 providers, bytes32 id) internal {
        vm.warp(time);
        populate(new Assay(address(0), id), providers);
    }

    function populate(Assay first, uint256 providers) internal {
        (assay, origin, salt) = (first, address(first), first.deploymentId());
        assay.admit(HUB, "hub", 2, "Acme");
        assay.admit(ASKER, "asker", 4, "Acme");
        for (uint256 i = 0; i < providers; ++i) {
            assay.admit(provider(i), vm.toString(i), 1, "Acme");
            vm.prank(provider(i));
            assay.register(bytes32(i + 1), "readings", 0, Cost(LIMIT, LIMIT), Cost(0, 0));
        }
    }

    function wait(uint64 duration) internal {
        time += duration;
        vm.warp(time);
    }

    function provider(uint256 i) internal pure returns (address) {
        return vm.addr(100 + i);
    }

    function spent(uint256 i, uint256 batch) internal view returns (uint64) {
        (,,, Budget[] memory budgets) = assay.dataset(bytes32(i + 1));
        return budgets[batch].spent.mu2;
    }

    function draft(uint256 seats) internal returns (Terms memory terms) {
        terms.job = bytes32(++_jobs);
        terms.requester = ASKER;
        terms.fingerprint = "task";
        terms.cost = Cost(COST, COST);
        terms.deadline = time + 1 hours;
        terms.expiry = time + 10 minutes;
        (terms.workflow, terms.program, terms.election) = ("training", 2, true);
        terms.seats = new Seat[](seats);
        terms.organisations = new string[](seats);
        for (uint256 i = 0; i < seats; ++i) {
            terms.seats[i] = Seat(provider(i), bytes32(i + 1), 0, 1);
            terms.organisations[i] = "Acme";
        }
    }

    function opened(uint256 seats) internal returns (Terms memory terms) {
        terms = draft(seats);
        open(terms, 0);
    }

    /// @param refusal The error to expect, or zero.
    function open(Terms memory terms, bytes4 refusal) internal {
        bytes[] memory signed = consents(terms);
        next(HUB, refusal);
        assay.open(terms, signed);
    }

    function commit(uint256 sender, Terms memory terms, Block memory block_, bytes[] memory signed, bytes4 refusal)
        internal
    {
        next(provider(sender), refusal);
        assay.commit(terms, block_, signed, new SignedSettlement[](0));
    }

    function next(address sender, bytes4 refusal) internal {
        if (refusal != 0) vm.expectPartialRevert(refusal);
        vm.prank(sender);
    }

    /// @dev Seat i has the score i, so seat 0 leads.
    function result(Terms memory terms) internal view returns (Block memory) {
        Share[] memory shares = new Share[](terms.seats.length);
        for (uint32 i = 0; i < shares.length; ++i) {
            shares[i] = Share(i, 8, 10, false);
        }
        return Block(terms.job, "model", "root", shares, time, time + 2 hours);
    }

    function consents(Terms memory terms) internal view returns (bytes[] memory signed) {
        signed = new bytes[](terms.seats.length);
        for (uint256 i = 0; i < signed.length; ++i) {
            signed[i] = sign(uint256(terms.seats[i].dataset) - 1, hasher.ofTerms(terms));
        }
    }

    function votes(Block memory block_, uint256 count) internal view returns (bytes[] memory signed) {
        signed = new bytes[](count);
        for (uint256 i = 0; i < count; ++i) {
            signed[i] = sign(i, hasher.ofBlock(block_));
        }
    }

    function settlement(Terms memory terms, uint256 i, uint64 amount) internal view returns (SignedSettlement memory) {
        Settlement memory word = Settlement(terms.job, bytes32(i + 1), Cost(amount, amount), time + 2 hours);
        return SignedSettlement(word, sign(i, hasher.ofSettlement(word)));
    }

    function sign(uint256 i, bytes32 structHash) internal view returns (bytes memory) {
        bytes32 kind = keccak256(
            "EIP712Domain(string name,string version,uint256 chainId,address verifyingContract,bytes32 salt)"
        );
        bytes32 domain = keccak256(abi.encode(kind, keccak256("Assay"), keccak256("1"), block.chainid, origin, salt));
        (uint8 v, bytes32 r, bytes32 s) = vm.sign(100 + i, keccak256(abi.encodePacked(hex"1901", domain, structHash)));
        return abi.encodePacked(r, s, v);
    }
}
